"""One interface to headless Chromium and Firefox, for the tests of the report's page.

Playwright drives only its own build of Firefox, so Firefox is driven by Mozilla's Marionette.
"""

import gc
import shutil
import time
import warnings
from contextlib import contextmanager

import pytest

#: In seconds; generous, because the tests may share the machine.
TIMEOUT, POLL_INTERVAL = 60, 0.02
WINDOW_SIZE = (1280, 720)
#: Marionette's profile disables updates and telemetry. These disable the remaining traffic, and
#: the processes that Firefox would start in advance.
FIREFOX_PREFERENCES = frozendict(
    {"network.dns.disabled": True, "network.proxy.type": 0, "network.trr.mode": 5}
    | {"dom.ipc.processPrelaunch.enabled": False, "browser.newtab.preload": False}
    | {"browser.download.folderList": 2, "browser.download.alwaysOpenPanel": False}
    | {"ui.prefersReducedMotion": 1, "places.history.enabled": False}
)
#: Playwright's defaults disable background networking. These resolve no host name, and disable
#: the rendering that no test needs.
CHROMIUM_ARGUMENTS = (
    "--host-resolver-rules=MAP * ~NOTFOUND",
    "--disable-gpu",
    "--disable-software-rasterizer",
    "--disable-features=WebUIOmniboxPopup,WebUIOmniboxAimPopup,InitialWebUI,RenderDocument,"
    "SpareRendererForSitePerProcess,MediaRouter,OptimizationHints,Translate",
)
#: The WebDriver codes of the keys that the tests press.
FIREFOX_KEYS = frozendict(
    Enter="\ue006", Escape="\ue00c", Delete="\ue017", Backspace="\ue003", Shift="\ue008"
) | frozendict(ArrowLeft="\ue012", ArrowRight="\ue014", ArrowDown="\ue015")


def wait_until(predicate):
    deadline = time.monotonic() + TIMEOUT
    while not predicate():
        assert time.monotonic() < deadline, f"the condition was false for {TIMEOUT} s"
        time.sleep(POLL_INTERVAL)


class Browser:
    """One tab. Subclasses send the keyboard and mouse events that a user would."""

    def get_texts(self, selector):
        return self.evaluate("[...document.querySelectorAll(a)].map(e => e.textContent)", selector)

    def get_text(self, selector):
        (text,) = self.get_texts(selector)
        return text

    def get_value(self, selector):
        return self.evaluate("document.querySelector(a).value", selector)

    def get_box(self, selector):
        """Return an element's left, top, right and bottom in the window."""
        box = self.evaluate("document.querySelector(a).getBoundingClientRect().toJSON()", selector)
        return [box[side] for side in ("left", "top", "right", "bottom")]

    def click(self, selector):
        self.evaluate("document.querySelector(a).scrollIntoView({block: 'nearest'})", selector)
        left, top, right, bottom = self.get_box(selector)
        self.drag([(round((left + right) / 2), round((top + bottom) / 2))])

    def type_text(self, selector, text):
        """Replace the text of a field, and press Enter."""
        # Each key press takes a frame to render, so only the last character is typed.
        script = "((e) => (e.focus(), e.value = a[1]))(document.querySelector(a[0]))"
        self.evaluate(script, [selector, text[:-1] if text else " "])
        self.press(text[-1:] or "Backspace", "Enter")

    def select_option(self, selector, value):
        script = "Object.assign(document.querySelector(a[0]), {value: a[1]}).dispatchEvent"
        self.evaluate(f"{script}(new Event('change', {{bubbles: true}}))", [selector, value])

    def load_file(self, path):
        """Load a verdicts file, and return the page's notice."""
        self.evaluate("document.getElementById('notice').textContent = ''")
        self.set_file("#verdict-file", path)
        wait_until(lambda: self.get_text("#notice"))
        return self.get_text("#notice")


class Chromium(Browser):
    def __init__(self, context):
        self.page, self.errors = context.new_page(), []
        for event in ("pageerror", "dialog"):
            self.page.on(event, lambda event_data: self.errors.append(event_data))

    def open_page(self, path):
        self.page.goto(path.as_uri())

    def reload_page(self):
        self.page.reload()

    def evaluate(self, expression, argument=None):
        """Return the value of a JavaScript expression, in which ``a`` is ``argument``."""
        return self.page.evaluate(f"(a) => {expression}", argument)

    def press(self, *keys):
        for key in keys:
            self.page.keyboard.press(key)

    def drag(self, points):
        self.page.mouse.move(*points[0])
        self.page.mouse.down()
        for point in points[1:]:
            self.page.mouse.move(*point)
        self.page.mouse.up()

    def resize_window(self, width, height):
        self.page.set_viewport_size({"width": width, "height": height})

    def set_file(self, selector, path):
        self.page.set_input_files(selector, path)

    def save_file(self, path):
        with self.page.expect_download() as download:
            self.click("#save")
        assert download.value.suggested_filename == "_verdicts.csv"
        download.value.save_as(path)
        return path


class Firefox(Browser):
    #: Marionette reports no errors of the page. Chromium runs the same scripts.
    errors = ()

    def __init__(self, session, download_directory):
        self.session, self.download_path = session, download_directory / "_verdicts.csv"
        self.resize_window(*WINDOW_SIZE)

    def open_page(self, path):
        self.session.navigate(path.as_uri())

    def reload_page(self):
        self.session.refresh()

    def evaluate(self, expression, argument=None):
        script = f"let [a] = arguments; return {expression}"
        return self.session.execute_script(script, [argument], sandbox=None)

    def press(self, *keys):
        actions = self.session.actions.sequence("key", "keyboard")
        for key in keys:
            names = ["Shift", key[-1]] if key.startswith("Shift+") else [key]
            codes = [FIREFOX_KEYS.get(name, name) for name in names]
            for code in codes:
                actions.key_down(code)
            for code in reversed(codes):
                actions.key_up(code)
        actions.perform()

    def drag(self, points):
        actions = self.session.actions.sequence("pointer", "mouse", {"pointerType": "mouse"})
        actions.pointer_move(*points[0]).pointer_down()
        for point in points[1:]:
            actions.pointer_move(*point)
        actions.pointer_up().perform()

    def resize_window(self, width, height):
        toolbar_height = self.evaluate("outerHeight - innerHeight")
        self.session.set_window_rect(width=width, height=height + toolbar_height)
        wait_until(lambda: self.evaluate("[innerWidth, innerHeight]") == [width, height])

    def set_file(self, selector, path):
        self.session.find_element("css selector", selector).send_keys(str(path))

    def save_file(self, path):
        self.click("#save")
        # Firefox creates an empty file first, and then renames the complete download to it.
        wait_until(lambda: self.download_path.exists() and self.download_path.stat().st_size)
        return self.download_path.move(path)


def find_executable(*names):
    if not (executable := next(filter(None, map(shutil.which, names)), None)):
        pytest.skip(f"{names[0]} is not on the path")
    return executable


@contextmanager
def launch_chromium(_download_directory):
    playwright = pytest.importorskip("playwright.sync_api")
    executable = find_executable("chromium", "google-chrome")
    with playwright.sync_playwright() as driver:
        browser = driver.chromium.launch(executable_path=executable, args=CHROMIUM_ARGUMENTS)
        viewport = dict(zip(("width", "height"), WINDOW_SIZE, strict=True))
        yield Chromium(browser.new_context(offline=True, viewport=viewport))


@contextmanager
def launch_firefox(download_directory):
    executable = find_executable("firefox", "firefox-esr")
    preferences = {**FIREFOX_PREFERENCES, "browser.download.dir": str(download_directory)}
    # Marionette imports a deprecated module, and leaves sockets open while it polls for Firefox.
    with warnings.catch_warnings(action="ignore"):
        marionette = pytest.importorskip("marionette_driver.marionette")
        log_path = str(download_directory / "firefox.log")
        options = {"app": "fxdesktop", "port": 0, "headless": True, "gecko_log": log_path}
        session = marionette.Marionette(bin=executable, prefs=preferences, **options)
    try:
        session.start_session({"strictFileInteractability": False})
        yield Firefox(session, download_directory)
    finally:
        with warnings.catch_warnings(action="ignore"):
            session.cleanup()
            gc.collect()


LAUNCHERS = frozendict(chromium=launch_chromium, firefox=launch_firefox)
