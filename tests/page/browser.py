"""Headless Chromium and Firefox that reach only loopback, and pages that record their errors."""

import os
import shutil
from contextlib import contextmanager
from pathlib import Path

BROWSER_NAMES = ("chromium", "firefox")
_CHROMIUM_FLAGS = (
    *("--disable-gpu", "--disable-quic", "--no-first-run", "--disable-sync"),
    *("--disable-background-networking", "--disable-component-update"),
    # Without the WebUI features, each window's toolbar needs no renderer, which is never idle.
    # This flag replaces Playwright's own list, so it repeats the features that use the network.
    "--disable-features=InitialWebUI,WebUIReloadButton,WebUIOmniboxPopup,WebUIOmniboxAimPopup,"
    "PreloadTopChromeWebUI,SpareRendererForSitePerProcess,PaintHolding,HttpsUpgrades,Translate,"
    "MediaRouter,DialMediaRouteProvider,OptimizationHints,NetworkTimeServiceQuerying,AimEnabled",
    "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1, EXCLUDE localhost",
)
_FIREFOX_PREFERENCES = {
    "network.dns.disabled": True,
    "network.trr.mode": 5,
    "network.captive-portal-service.enabled": False,
    "network.connectivity-service.enabled": False,
    "dom.push.connection.enabled": False,
    "dom.ipc.processPrelaunch.enabled": False,
    "ui.prefersReducedMotion": 1,  # A spinner's animation takes CPU.
    # Firefox renders the dark color scheme, and Chromium the light one.
    "layout.css.prefers-color-scheme.content-override": 0,
}
_WIDE_VIEWPORT, _NARROW_VIEWPORT = {"width": 1360, "height": 900}, {"width": 390, "height": 800}
_LOG_POLICY_VIOLATIONS = """addEventListener("securitypolicyviolation",
    (event) => console.error(`${event.violatedDirective} blocked ${event.blockedURI}`))"""


@contextmanager
def launch_browser(name):
    """Yield the browser `name` from PATH. Stock Firefox is driven through WebDriver BiDi."""
    from playwright.sync_api import sync_playwright

    options = {
        "chromium": {"args": _CHROMIUM_FLAGS},
        "firefox": {"channel": "moz-firefox", "firefox_user_prefs": _FIREFOX_PREFERENCES},
    }[name]
    with sync_playwright() as playwright:
        browser = playwright[name].launch(executable_path=shutil.which(name), **options)
        try:
            yield browser
        finally:
            browser.close()


def create_monitored_page(browser):
    """Return a page that lists console and script errors in `errors`, and URLs in `requested`."""
    page = browser.new_context(viewport=_WIDE_VIEWPORT).new_page()
    page.set_default_timeout(180_000)
    page.add_init_script(_LOG_POLICY_VIOLATIONS)
    page.errors, page.requested = [], []
    page.on("console", lambda line: line.type == "error" and page.errors.append(line.text))
    page.on("pageerror", lambda error: page.errors.append(f"{error.message}\n{error.stack}"))
    page.on("request", lambda sent: sent.url.startswith("data:") or page.requested.append(sent.url))
    return page


def wait_for_rendering(page):
    """Wait two frames, since a chart is drawn once its container has a width."""
    page.evaluate("new Promise(done => requestAnimationFrame(() => requestAnimationFrame(done)))")


def go_back(page):
    """Press Back within one document. Playwright's `go_back` then never returns in Firefox."""
    page.evaluate(
        "new Promise(done => { addEventListener('popstate', () => done()); history.back() })"
    )
    wait_for_rendering(page)


def get_url(page):
    return page.evaluate("location.href")


def sign_in(page, server, token=None):
    page.goto(server.url)
    page.get_by_label("Token").fill(token or server.token)
    page.get_by_role("button", name="Sign in").click()


def assert_valid_layout(page, name):
    """Assert that the page has no overflow, unformatted value or injected element.

    If GOANT_SCREENSHOTS names a directory, save a screenshot of each viewport there. Only Chromium
    does, since Playwright adds a style to Firefox's page that its security policy blocks.
    """
    directory = os.environ.get("GOANT_SCREENSHOTS")
    for viewport in (_NARROW_VIEWPORT, _WIDE_VIEWPORT):
        page.set_viewport_size(viewport)
        wait_for_rendering(page)
        if directory and page.context.browser.browser_type.name == "chromium":
            path = Path(directory, f"{name}-{viewport['width']}.png")
            # Hiding the caret needs an inline style, which the content security policy blocks.
            page.screenshot(
                path=path, full_page=not page.locator("dialog").count(), caret="initial"
            )
        assert page.evaluate("document.documentElement.scrollWidth <= innerWidth"), name
    text = page.inner_text("body")
    assert not [word for word in ("NaN", "undefined", "null", "[object") if word in text]
    assert page.locator("img, #smuggled, #injected").count() == 0
