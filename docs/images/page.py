"""Retakes page.png with the default model: `PYTHONPATH=tests python docs/images/page.py`.

Needs chromium on PATH and a Chinese font.
"""

import shutil
import tempfile
from pathlib import Path

from playwright.sync_api import sync_playwright

from jinyi import Matcher
from support import serving
from test_page import QUIET

with (
    tempfile.TemporaryDirectory() as folder,
    serving([Matcher.load().model], database_url=f"sqlite:///{folder}/faq.db") as client,
    sync_playwright() as playwright,
):
    example = client.get("/static/example-faq.csv").content
    client.put("/faqs/网店客服", files={"file": ("faq.csv", example)}).raise_for_status()
    browser = playwright.chromium.launch(executable_path=shutil.which("chromium"), args=QUIET)
    page = browser.new_page(locale="en-GB", viewport={"width": 1040, "height": 500})
    page.goto(str(client.base_url))
    page.click("#compare button")
    page.fill("#query", "退的钱几天能到账")
    page.click("#ask button")
    page.wait_for_selector("#comparison ol")
    page.wait_for_selector("#matches ol")
    page.screenshot(path=Path(__file__).with_suffix(".png"), full_page=True)
