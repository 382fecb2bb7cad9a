"""Headless Chromium and Firefox behind one interface. Neither can reach anything but this machine.

To Selenium's driver each adds what WebDriver lacks, or what it leaves to the clock:

    mouse(ACTION, X, Y, BUTTON, ...)  one event, in the words of Chromium's Input.dispatchMouseEvent
    get_log("browser")                the page's errors since the last call
    set_dark(BOOL)                    the system's colour scheme
    set_viewport(WIDTH, HEIGHT)       the size of the page's part of the window
    reset()                           undoes those two, and forgets the errors
    open(URL)                         loads the page afresh, even if only its fragment is new
    settle()                          waits until the page has heard of new sizes, scrolling and colours
"""

import contextlib
import os
import re
import shutil
import tempfile

from selenium import webdriver
from selenium.webdriver.chromium.remote_connection import ChromiumRemoteConnection
from selenium.webdriver.common.keys import Keys
from selenium.webdriver.firefox.remote_connection import FirefoxRemoteConnection
from selenium.webdriver.remote.command import Command

from .environment import CACHE
from .processes import Process, wait_until

GECKODRIVER = shutil.which("geckodriver") or shutil.which(CACHE / "geckodriver/bin/geckodriver")
FIREFOX = shutil.which("firefox-esr")

PATIENCE_MS = 300_000

CHROMIUM_FLAGS = [
    "--disable-quic", "--disable-background-networking", "--no-proxy-server",
    "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1, EXCLUDE localhost",
    "--disable-gpu", "--disable-dev-shm-usage", "--disable-smooth-scrolling",
    # Else a page that changes its address 200 times in ten seconds is ignored.
    "--disable-ipc-flooding-protection",
    # One process for all pages, in place of a new one for each test.
    "--disable-site-isolation-trials", "--renderer-process-limit=1", "--in-process-gpu",
    "--enable-features=NetworkServiceInProcess2", "--disable-features=BackForwardCache,RenderDocument",
]

FIREFOX_PREFERENCES = {
    # With no resolver and no proxy, whichever service geckodriver has left on can reach nothing.
    "network.dns.disabled": True,
    "network.trr.mode": 5,
    "network.proxy.type": 0,
    "network.captive-portal-service.enabled": False,
    "network.connectivity-service.enabled": False,
    # Else Back passes over what a page added to the history before its first real key or click.
    "browser.navigation.requireUserInteraction": False,
    # What would go by the clock.
    "general.smoothScroll": False,
    "dom.navigation.navigationRateLimit.count": 0,
    "marionette.navigate-after-click.enabled": False,
    # One process for all pages, in place of a new one for each test.
    "fission.autostart": False,
    "dom.ipc.processCount": 1,
    "dom.ipc.keepProcessesAlive.web": 1,
    "dom.ipc.processPrelaunch.enabled": False,
    "dom.ipc.keepProcessesAlive.file": 1,
    "browser.sessionhistory.max_total_viewers": 0,
    # Work for each page that no test looks at.
    "browser.cache.disk.enable": False,
    "browser.chrome.site_icons": False,
    "browser.formfill.enable": False,
    "browser.sessionstore.debug.no_auto_updates": True,
    "browser.translations.enable": False,
    "extensions.formautofill.addresses.supported": "off",
    "extensions.formautofill.creditCards.supported": "off",
    "places.history.enabled": False,
    "reader.parse-on-load.enabled": False,
    "signon.rememberSignons": False,
    "ui.caretBlinkTime": 0,
}


class Driver(webdriver.Remote):
    """What the two share."""

    is_dark = False
    viewport = first_viewport = None

    def open(self, url):
        # From the same file a browser would load nothing, and from the same fragment Firefox would not wait.
        # A blank page in between would do too, at twice the cost.
        self.execute_script("""
            if (/^(file|http)/.test(location.protocol)) history.replaceState(null, "", "?left");
            history.pushState = history.replaceState = () => {};""")
        self.get(url)
        self.settle()

    def settle(self):
        # Observers of sizes run after the callbacks of the first frame.
        self.execute_async_script("requestAnimationFrame(() => requestAnimationFrame(arguments[0]))")

    def set_dark(self, is_dark):
        self.is_dark = is_dark
        self._prefer("dark" if is_dark else "light")
        wait_until(lambda: is_dark == self.execute_script(
            "return matchMedia('(prefers-color-scheme: dark)').matches"), "the colour scheme to change")
        self.settle()

    def set_viewport(self, width, height):
        self.viewport = width, height
        self.first_viewport = self.first_viewport or self.viewport
        self._resize(width, height)
        wait_until(lambda: self.execute_script("return [innerWidth, innerHeight]") == [width, height],
                   "the window to change its size")
        self.settle()

    def reset(self):
        if self.is_dark:
            self.set_dark(False)
        if self.viewport != self.first_viewport:
            self.set_viewport(*self.first_viewport)
        self.get_log("browser")


class Chromium(Driver):
    name = "chromium"

    def open(self, url):
        super().open(url)
        # A full history would make room by dropping a step of this page's, if no real key or click led to it.
        self.execute_cdp_cmd("Page.resetNavigationHistory", {})

    def execute_cdp_cmd(self, command, parameters):
        return self.execute("executeCdpCommand", {"cmd": command, "params": parameters})["value"]

    def mouse(self, action, x, y, button, **others):
        self.execute_cdp_cmd("Input.dispatchMouseEvent", {
            "type": action, "x": x, "y": y, "button": button, "clickCount": int(action != "mouseMoved"),
            **others})

    def _prefer(self, scheme):
        self.execute_cdp_cmd("Emulation.setEmulatedMedia",
                             {"features": [{"name": "prefers-color-scheme", "value": scheme}]})

    def _resize(self, width, height):
        self.execute_cdp_cmd("Emulation.setDeviceMetricsOverride",
                             {"width": width, "height": height, "deviceScaleFactor": 1, "mobile": False})


class Firefox(Driver):
    _pointer_at = None
    MODIFIERS = {1: Keys.ALT, 2: Keys.CONTROL, 4: Keys.META, 8: Keys.SHIFT}
    BUTTONS = {"left": 0, "middle": 1, "right": 2}
    # WebDriver makes a double click of two that happen to be quick enough, so a script sends the second.
    LATER_CLICK = """
        const [types, clientX, clientY, detail] = arguments;
        const target = document.elementFromPoint(clientX, clientY);
        for (const type of target.closest(":disabled") ? [] : types)
            target.dispatchEvent(new PointerEvent(type, {
                clientX, clientY, detail, bubbles: true, cancelable: true, pointerType: "mouse"}));"""
    TAKE_ERRORS = """
        const errors = Services.console.getMessageArray().filter(
            (entry) => entry instanceof Ci.nsIScriptError && entry.logLevel === entry.error &&
                       !entry.isFromChromeContext && /^(file|http|blob):/.test(entry.sourceName));
        Services.console.reset();
        return errors.map((entry) => ({message: entry.message}));"""

    def mouse(self, action, x, y, button, clickCount=1, modifiers=0, deltaX=0, deltaY=0):
        if clickCount > 1:
            types = {"mousePressed": ["pointerdown", "mousedown"],
                     "mouseReleased": ["pointerup", "mouseup", "click", "dblclick"]}[action]
            self.execute_script(self.LATER_CLICK, types, x, y, clickCount)
            return
        source = "pointer"
        if action == "mouseWheel":
            source = "wheel"
            steps = [{"type": "scroll", "x": round(x), "y": round(y), "deltaX": deltaX, "deltaY": deltaY}]
        elif action == "mousePressed":
            # A move also starts the count of clicks afresh.
            steps = [*self._moves_to(x, y), {"type": "pointerDown", "button": self.BUTTONS[button]}]
        elif action == "mouseReleased":
            moves = [] if (x, y) == self._pointer_at else self._moves_to(x, y)
            steps = [*moves, {"type": "pointerUp", "button": self.BUTTONS[button]}]
        else:
            steps = self._moves_to(x, y)
        keys = [key for bit, key in self.MODIFIERS.items() if modifiers & bit]
        self._act("key", [{"type": "keyDown", "value": key} for key in keys])
        self._act(source, steps)
        self._act("key", [{"type": "keyUp", "value": key} for key in keys])

    def get_log(self, log_type):
        return self._in_browser(self.TAKE_ERRORS)

    def _moves_to(self, x, y):
        """Firefox drops a move to where the pointer is, even if it got there on another page."""
        places = [x + 0.01, x] if (x, y) == self._pointer_at else [x]
        self._pointer_at = x, y
        return [{"type": "pointerMove", "x": place, "y": y} for place in places]

    def _act(self, source, steps):
        if steps:
            name = "mouse" if source == "pointer" else source
            self.execute(Command.W3C_ACTIONS, {"actions": [{"type": source, "id": name, "actions": steps}]})

    def _in_browser(self, script, *arguments):
        """Runs a script in Firefox's own window, not the page's."""
        self.execute("SET_CONTEXT", {"context": "chrome"})
        try:
            return self.execute_script(script, *arguments)
        finally:
            self.execute("SET_CONTEXT", {"context": "content"})

    def _prefer(self, scheme):
        self._in_browser("Services.prefs.setIntPref('layout.css.prefers-color-scheme.content-override', "
                         "arguments[0])", ["dark", "light"].index(scheme))

    def _resize(self, width, height):
        self._in_browser("""
            const [width, height] = arguments;
            // Keeping the bars up to date would be a third of Firefox's work.
            gNavToolbox.style.display = "none";
            Object.assign(gBrowser.selectedBrowser.style, {
                minWidth: width, maxWidth: width, minHeight: height, maxHeight: height});""",
                         f"{width}px", f"{height}px")


@contextlib.contextmanager
def _server(*argv, says):
    """The URL of a WebDriver server. Its browser ends with it, and the folder that has their files goes."""
    with tempfile.TemporaryDirectory(prefix="hearth-browser-", ignore_cleanup_errors=True) as folder:
        places = {name: None for name in os.environ if name.startswith("XDG_")}
        with Process(*argv, env={**places, "HOME": folder, "TMPDIR": folder}) as server:
            server.wait_for(says, PATIENCE_MS / 1000)
            port = wait_until(lambda: re.search(rf"{says}(\d+)\D", server.stdout), "the port")[1]
            yield f"http://127.0.0.1:{port}"


def _session(kind, connection, options, width, height):
    options.timeouts = {"script": PATIENCE_MS, "pageLoad": PATIENCE_MS}
    driver = kind(connection, options=options)
    driver.set_viewport(width, height)
    return driver


@contextlib.contextmanager
def chromium(width=1300, height=760):
    options = webdriver.ChromeOptions()
    # The engine without the browser's own window, which would cost more than the pages do.
    options.binary_location = shutil.which("chromium-headless-shell")
    assert options.binary_location, "chromium-headless-shell is not installed; run scripts/setup"
    for flag in [f"--window-size={width},{height}", *CHROMIUM_FLAGS, *["--no-sandbox"] * (os.geteuid() == 0)]:
        options.add_argument(flag)
    options.set_capability("goog:loggingPrefs", {"browser": "SEVERE"})
    with _server("chromedriver", "--port=0", says="started successfully on port ") as url:
        connection = ChromiumRemoteConnection(url, "goog", "chrome", ignore_proxy=True)
        yield _session(Chromium, connection, options, width, height)


def has_firefox():
    return bool(FIREFOX and GECKODRIVER)


@contextlib.contextmanager
def firefox(width=1300, height=760):
    options = webdriver.FirefoxOptions()
    options.binary_location = FIREFOX
    # The window has room for a taller page.
    for flag in ["--headless", f"--width={width + 20}", f"--height={height + 200}"]:
        options.add_argument(flag)
    for name, value in FIREFOX_PREFERENCES.items():
        options.set_preference(name, value)
    options.set_capability("moz:debuggerAddress", False)
    with _server(GECKODRIVER, "--port=0", "--allow-system-access", says="Listening on 127.0.0.1:") as url:
        yield _session(Firefox, FirefoxRemoteConnection(url, ignore_proxy=True), options, width, height)


BROWSERS = {"chromium": chromium, "firefox": firefox}
