import shutil

import pytest

from tests.page.browser import BROWSER_NAMES, create_monitored_page, launch_browser


@pytest.fixture(scope="module", params=BROWSER_NAMES)
def browser(request):
    """Each browser in turn. `-k chromium` selects one."""
    pytest.importorskip("playwright")
    if not shutil.which(request.param):
        pytest.skip(f"{request.param} is not on PATH")
    with launch_browser(request.param) as browser:
        yield browser


@pytest.fixture
def page(browser):
    page = create_monitored_page(browser)
    yield page
    page.context.close()
    assert page.errors == []
