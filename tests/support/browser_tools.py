"""Headless Chromium and Firefox for the tests of the HTML report. They load only local files."""

import html
import importlib.util
import os
import shutil

import pytest
lazy from selenium import webdriver
lazy from selenium.common import ElementClickInterceptedException
lazy from selenium.webdriver.support.wait import WebDriverWait

ENTER, ESCAPE, TAB, END, HOME = "\ue007", "\ue00c", "\ue004", "\ue010", "\ue011"
LEFT, UP, RIGHT, DOWN = "\ue012", "\ue013", "\ue014", "\ue015"
_WAIT_FOR_PAINT = "requestAnimationFrame(() => requestAnimationFrame(arguments[0]))"

# geckodriver has no command that reads the console, so each page records its own errors.
_ERROR_RECORDER = """<script>
window.errors = [];
addEventListener("error", (event) => errors.push(event.message));
addEventListener("securitypolicyviolation", (event) => errors.push(event.violatedDirective));
document.currentScript.remove();
</script>"""


class Browser:
    def __init__(self, driver, directory):
        self.driver = driver
        self.directory = directory

    def _open_file(self, text, fragment=""):
        path = self.directory / f"{len(os.listdir(self.directory))}.html"
        path.write_text(text, "utf-8")
        self.driver.get(path.as_uri() + fragment)
        # geckodriver can return before a URL with a fragment has loaded.
        script = 'return location.href.startsWith(arguments[0]) && document.readyState === "complete"'
        WebDriverWait(self.driver, 30, 0.05).until(lambda driver: driver.execute_script(script, path.as_uri()))

    def open_page(self, text, fragment=""):
        self._open_file(_add_error_recorder(text), fragment)

    def open_in_frame(self, text, width, height):
        """Open `text` as a notebook does. Unlike a window, a frame can be as narrow as a phone."""
        attributes = f'sandbox="allow-scripts" width="{width}" height="{height}" style="border: 0"'
        frame = f'<iframe {attributes} srcdoc="{html.escape(_add_error_recorder(text))}"></iframe>'
        self._open_file(f'<!DOCTYPE html><meta charset="utf-8"><body style="margin: 0">{frame}')
        self.driver.switch_to.frame(0)
        # A sandboxed frame loads in another process, which can finish after its parent.
        script = 'return location.href === "about:srcdoc" && document.readyState === "complete" && innerWidth > 0'
        WebDriverWait(self.driver, 30, 0.05).until(lambda driver: driver.execute_script(script))
        self.driver.execute_async_script(_WAIT_FOR_PAINT)

    def create_action_chain(self):
        return webdriver.ActionChains(self.driver, duration=0)

    def press_keys(self, *keys):
        self.create_action_chain().send_keys(*keys).perform()

    def scroll_and_click(self, selector):
        """Scroll to `selector` and click it. The driver's own click does not wait for a sandboxed frame to scroll."""
        element = self.find_element(selector)

        def try_click(driver):
            driver.execute_script('arguments[0].scrollIntoView({ block: "nearest" })', element)
            driver.execute_async_script(_WAIT_FOR_PAINT)
            element.click()
            return True

        WebDriverWait(self.driver, 30, 0.05, [ElementClickInterceptedException]).until(try_click)

    def click_shape(self, shape):
        """Click the center of an SVG group, for which geckodriver refuses `WebElement.click`."""
        self.driver.execute_script('arguments[0].scrollIntoView({ block: "nearest", inline: "nearest" })', shape)
        self.create_action_chain().click(shape).perform()

    def find_element(self, selector):
        return self.driver.find_element("css selector", selector)

    def get_texts(self, selector):
        script = "return [...document.querySelectorAll(arguments[0])].map(e => e.textContent)"
        return self.driver.execute_script(script, selector)

    def get_text(self, selector):
        return "\n".join(self.get_texts(selector))

    def get_errors(self):
        return self.driver.execute_script("return window.errors")

    def has_focus(self, selector):
        return self.driver.execute_script("return document.activeElement.matches(arguments[0])", selector)

    def is_in_viewport(self, selector):
        script = """const element = document.querySelector(arguments[0]);
            const a = element.getBoundingClientRect();
            const b = element.closest(".viewport").getBoundingClientRect();
            return a.bottom > b.top && a.top < b.bottom && a.right > b.left && a.left < b.right"""
        return self.driver.execute_script(script, selector)

    def is_on_screen(self, selector):
        """Wait until the center of the first line of `selector` is neither scrolled away nor covered."""
        script = """const element = document.querySelector(arguments[0]);
            const { x, y, width, height } = element.getClientRects()[0];
            return element.contains(document.elementFromPoint(x + width / 2, y + height / 2))"""
        # Input events and scrolling reach a sandboxed frame asynchronously.
        return WebDriverWait(self.driver, 10, 0.05).until(lambda driver: driver.execute_script(script, selector))


def _add_error_recorder(text):
    return text.replace("<body>", f"<body>{_ERROR_RECORDER}", 1)


def _find_programs(*names):
    paths = [shutil.which(name) for name in names]
    if not (all(paths) and importlib.util.find_spec("selenium")):
        abort_test = pytest.fail if os.environ.get("IRLOWER_REQUIRE_LLVM") else pytest.skip
        abort_test(f"{', '.join(names)} or selenium is not installed")
    return paths


def start_chromium(*, prefers_dark=False):
    binary, driver = _find_programs("chromium", "chromedriver")
    options = webdriver.ChromeOptions()
    options.binary_location = binary
    switches = """headless window-size=1400,900 remote-debugging-pipe disable-gpu disable-quic
        no-first-run disable-background-networking disable-component-update disable-sync""".split()
    switches.append("host-resolver-rules=MAP * ~NOTFOUND")  # offline
    switches.append(f"blink-settings=preferredColorScheme={0 if prefers_dark else 1}")
    # Chromium does not start as root without it.
    switches += ["no-sandbox"] if os.geteuid() == 0 else []
    for switch in switches:
        options.add_argument(f"--{switch}")
    return webdriver.Chrome(options, webdriver.ChromeService(driver))


def start_firefox(*, prefers_dark=False):
    binary, driver = _find_programs("firefox-esr", "geckodriver")
    options = webdriver.FirefoxOptions()
    options.binary_location = binary
    for argument in ("--headless", "--width=1400", "--height=900"):
        options.add_argument(argument)
    options.set_preference("network.dns.disabled", True)  # offline
    options.set_preference("layout.css.prefers-color-scheme.content-override", 0 if prefers_dark else 1)
    return webdriver.Firefox(options, webdriver.FirefoxService(driver))
