"""The viewer's page, as its reader sees it."""

import urllib.parse

from selenium.webdriver.common.action_chains import ActionChains
from selenium.webdriver.common.by import By

# That is when the viewer writes its address.
AFTER_PAINT = "const afterPaint = act => requestAnimationFrame(() => setTimeout(act));"
# Null if the button is missing, hidden or covered. WebDriver's own click costs twice as much.
MIDDLE_OF_BUTTON = """
    const button = [...document.querySelectorAll("button")].find(each => each.textContent === arguments[0]);
    const middle = () => {
        const {x, y, width, height} = button.getBoundingClientRect();
        const point = [Math.floor(x + width / 2), Math.floor(y + height / 2)];
        return button.contains(document.elementFromPoint(...point)) ? point : null;
    };
    return button ? middle() ?? (button.scrollIntoView({block: "center"}), middle()) : null;"""


class Page:
    """An HTML or SVG file in a browser, worked with a real pointer and real keys."""

    def __init__(self, driver, path, fragment=""):
        self.driver = driver
        driver.open(f"{path.as_uri()}#{fragment}" if fragment else path.as_uri())

    def errors(self):
        return [entry["message"] for entry in self.driver.get_log("browser")]

    def run(self, script, *arguments):
        return self.driver.execute_script(script, *arguments)

    def find(self, selector):
        return self.driver.find_element(By.CSS_SELECTOR, selector)

    def texts(self, selector):
        return self.run("return [...document.querySelectorAll(arguments[0])].map(e => e.textContent)",
                        selector)

    def text(self, selector):
        [text] = self.texts(selector)
        return text

    def rows(self, selector):
        """The cells of the table inside `selector`."""
        return self.run("return [...document.querySelectorAll(arguments[0] + ' tbody tr')]"
                        ".map(row => [...row.cells].map(cell => cell.textContent))", selector)

    def click(self, text):
        """Clicks the first button that reads `text`."""
        point = self.run(MIDDLE_OF_BUTTON, text)
        assert point, f"no button that reads {text!r} can be reached"
        self._click_at(*point)

    def _click_at(self, x, y, button="left"):
        for action in ("mousePressed", "mouseReleased"):
            self.mouse(action, x, y, button)

    def press(self, *keys):
        ActionChains(self.driver).send_keys(*keys).perform()

    def mouse(self, action, x, y, button="left", **others):
        self.driver.mouse(action, x, y, button, **others)

    def _travel(self, steps):
        """Waits until the page has heard of it. A step that leaves the page, or leads nowhere, fails."""
        self.driver.execute_async_script(AFTER_PAINT + """
            const [steps, done] = arguments;
            afterPaint(() => {
                addEventListener("hashchange", () => afterPaint(done), {once: true});
                history.go(steps);
            });""", steps)

    def back(self):
        self._travel(-1)

    def forward(self):
        self._travel(1)

    def screenshot(self, path):
        self.driver.save_screenshot(str(path))

    def reload(self):
        self.address()
        self.driver.refresh()
        self.driver.settle()

    def resize(self, width, height):
        self.driver.set_viewport(width, height)

    def address(self):
        """The fields of the fragment, once every change that is not a gesture has been written to it."""
        fragment = self.driver.execute_async_script(
            AFTER_PAINT + "afterPaint(() => arguments[0](location.hash.slice(1)))")
        return dict(urllib.parse.parse_qsl(fragment))

    def box(self, frame):
        """Where the widest frame of this name is drawn on the canvas, or None."""
        self.driver.settle()
        return self.run("return viewer.graph.locate(arguments[0])", frame)

    def middle(self, frame):
        box = self.box(frame)
        return box["x"] + box["width"] / 2, box["y"] + box["height"] / 2

    def share(self, frame):
        """The part of the graph's width that a frame covers."""
        return self.run("return viewer.graph.locate(arguments[0]).width / viewer.graph.locate('all').width",
                        frame)

    def hover(self, frame):
        """The figures in the frame's tooltip."""
        self.mouse("mouseMoved", *self.middle(frame), button="none")
        assert self.find(".tooltip").is_displayed() and self.text(".tooltip strong") == frame
        return self.text(".status span")

    def click_frame(self, frame, button="left"):
        self._click_at(*self.middle(frame), button)

    def color(self, frame):
        """The red, green and blue of a pixel near the frame's top left corner."""
        self.driver.settle()
        return tuple(self.run("""
            const box = viewer.graph.locate(arguments[0]);
            const canvas = document.querySelector(".graph canvas"), origin = canvas.getBoundingClientRect();
            const [x, y] = [box.x + 2 - origin.left, box.y + 1 - origin.top];
            return [...canvas.getContext("2d").getImageData(x, y, 1, 1).data.slice(0, 3)]""", frame))
