import contextlib
import shutil

from playwright.async_api import async_playwright

NAMES = ("chromium", "chromium-browser", "google-chrome")
QUIET = [
    "--disable-gpu",
    "--disable-quic",
    "--no-first-run",
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
]


@contextlib.asynccontextmanager
async def chromium():
    """The one on PATH, or else Playwright's own."""
    path = next(filter(None, map(shutil.which, NAMES)), None)
    async with (
        async_playwright() as playwright,
        await playwright.chromium.launch(executable_path=path, args=QUIET) as browser,
    ):
        yield browser
