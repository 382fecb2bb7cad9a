"""The page of `hearth agent` and `hearth serve`, as its reader sees it."""

import urllib.parse

from .browser import Page


class AgentPage(Page):
    """Whatever acts on the page also waits for what that loads."""

    def __init__(self, driver, url):
        self.driver = driver
        driver.open(url)
        self.loaded()

    def loaded(self):
        self.driver.execute_async_script("""
            const look = () => {
                if (document.body.ariaBusy !== "false") return;
                observer.disconnect();
                // The graph takes the room that is left to it in the next frame.
                requestAnimationFrame(() => requestAnimationFrame(arguments[0]));
            };
            const observer = new MutationObserver(look);
            observer.observe(document.body, {attributeFilter: ["aria-busy"]});
            look();""")

    def click(self, text):
        super().click(text)
        self.loaded()

    def back(self):
        super().back()
        self.loaded()

    def forward(self):
        super().forward()
        self.loaded()

    def reload(self):
        super().reload()
        self.loaded()

    def follow(self, selector):
        """Clicks a link to another view."""
        self.run("document.body.ariaBusy = true")
        self.find(selector).click()
        self.loaded()

    def select(self, selector, value):
        option, is_chosen = self.run("""
            const [selector, value] = arguments;
            const option = [...document.querySelector(selector).options].find(each => each.value === value);
            return [option, option.selected]""", selector, value)
        if not is_chosen:
            option.click()
            self.loaded()

    def type(self, selector, text):
        """In place of what the field holds, and at once, as when it is pasted."""
        assert self.run("""
            const [selector, text] = arguments, field = document.querySelector(selector);
            field.focus();
            field.select();
            return document.activeElement === field && document.execCommand("insertText", false, text)""",
                        selector, text)

    def filter(self, key, value, operator="=", button="Filter"):
        self.select("#agent-key", key)
        self.select("#agent-operator", operator)
        self.type("#agent-value", value)
        self.click(button)

    def go_to(self, start, end):
        self.type("#agent-from", start)
        self.type("#agent-to", end)
        self.click("Go")

    def rectangle(self, selector):
        return self.run("return document.querySelector(arguments[0]).getBoundingClientRect().toJSON()",
                        selector)

    def attribute(self, selector, name):
        return self.run("return document.querySelector(arguments[0]).getAttribute(arguments[1])",
                        selector, name)

    def extent(self):
        """The Unix milliseconds at the timeline's two edges."""
        return [int(end) for end in self.attribute("#agent-track", "data-extent").split("-")]

    def drag(self, start_ms, end_ms):
        box, (first, last) = self.rectangle("#agent-track"), self.extent()
        left, right = (min(max(box["width"] * (time_ms - first) / (last - first), 1), box["width"] - 1)
                       for time_ms in (start_ms, end_ms))
        for action, x in (("mousePressed", left), ("mouseMoved", right), ("mouseReleased", right)):
            self.mouse(action, box["x"] + x, box["y"] + box["height"] / 2)
        self.loaded()

    def times(self):
        """What From and To say."""
        return self.run("return ['from', 'to'].map(id => document.getElementById(`agent-${id}`).value)")

    def total(self):
        """The graph's, or None if there is no graph."""
        return next(iter(self.texts(".summary .total")), None)

    def message(self):
        """What stands in place of the graph."""
        return self.text("#agent-message-text")

    def notices(self):
        return self.texts("#agent-notices li")

    def conditions(self):
        return [text.removesuffix(" ×") for text in self.texts("#agent-conditions button")]

    def is_enabled(self, selector):
        return self.attribute(selector, "aria-disabled") != "true"

    def download_path(self, route):
        link = urllib.parse.urlsplit(self.run(f"return document.querySelector('a[data-route={route}]').href"))
        return f"{link.path}?{link.query}"

    def frames(self):
        """The names in the viewer's table, which this switches to."""
        if not self.rows("#agent-viewer") or not self.find("#agent-viewer table").is_displayed():
            self.click("Table")
        return {cell for row in self.rows("#agent-viewer") for cell in row}
