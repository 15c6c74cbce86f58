"""The page and the API reference, used in headless Chromium against a real server."""

import csv
import io
import shutil
from contextlib import contextmanager
from urllib.parse import quote

import pytest
from playwright.sync_api import expect, sync_playwright

from support import serving

MARKUP = '<img src=x onerror="alert(1)"><b>粗</b>'
# Chromium's own calls home, which are none of the page's doing.
QUIET = [
    "--disable-gpu",
    "--disable-quic",
    "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1",
]


@pytest.fixture(scope="module")
def browser():
    path = shutil.which("chromium") or shutil.which("chromium-browser")
    if path is None:
        pytest.skip("chromium is not on PATH")
    expect.set_options(timeout=30_000)
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=path, args=QUIET)


@contextmanager
def visiting(browser, client, path="/", **options):
    """A page that must raise no error, keep to its policy and ask only its own server."""
    page = browser.new_page(**{"locale": "en-GB"} | options)
    urls, faults = [], []
    page.on("request", lambda request: urls.append(request.url))
    page.on("pageerror", faults.append)
    # Chromium also logs each error reply, and some tests ask for those.
    page.on(
        "console",
        lambda line: (
            line.type == "error" and "status of 4" not in line.text and faults.append(line.text)
        ),
    )
    try:
        page.goto(str(client.base_url.join(path)))
        yield page
    finally:
        page.context.close()
    assert faults == []
    assert urls
    assert [
        url for url in urls if not url.startswith((str(client.base_url.join("/")), "data:"))
    ] == []


@pytest.fixture
def page(browser, client):
    with visiting(browser, client) as page:
        yield page


@pytest.fixture
def database_url(tmp_path):
    return f"sqlite:///{tmp_path / 'faq.db'}"


@pytest.fixture
def empty(matcher, database_url):
    """A server with no FAQ."""
    with serving([matcher.model], database_url=database_url) as client:
        yield client


def compare(page, text1, text2):
    page.get_by_label("First sentence").fill(text1)
    page.get_by_label("Second sentence").fill(text2)
    page.get_by_role("button", name="Compare").click()
    return page.locator("#comparison")


def upload(page, name, rows):
    table = io.StringIO()
    csv.writer(table).writerows([("问题", "答案"), *rows])
    file = {"name": "faq.csv", "mimeType": "text/csv", "buffer": table.getvalue().encode("gbk")}
    page.get_by_label("File").set_input_files(file)
    page.get_by_label("Name").fill(name)
    page.get_by_role("button", name="Upload").click()


def ask(page, query):
    page.get_by_label("Customer's question").fill(query)
    page.get_by_role("button", name="Ask").click()
    return page.locator("#matches")


def test_segment_cuts_the_normal_form(client):
    reply = client.post("/segment", json={"text": " 密碼如何修改 ＡＰＰ"})
    assert reply.json()["words"] == ["密码", "如何", "修改", "app"]
    assert client.post("/segment", json={"text": " "}).json()["error"]["field"] == "text"
    assert client.post("/segment", json={"text": "好", "model": "absent"}).status_code == 404


@pytest.mark.parametrize("path", ["/", "/docs", "/static/index.html"])
def test_pages_carry_a_strict_policy(client, path):
    policy = client.get(path).headers["Content-Security-Policy"]
    assert "default-src 'none'" in policy
    assert "unsafe" not in policy


@pytest.mark.parametrize("name", ["absent.js", "..%2Fapp.py", "%2E%2E", "%00", "x" * 300])
def test_only_the_static_files_are_served(client, name):
    reply = client.get(f"/static/{name}")
    assert (reply.status_code, reply.json()["error"]["code"]) == (404, "not_found")


def test_comparing_shows_the_score_the_verdict_and_the_words_that_differ(page, matcher):
    result = compare(page, "怎么申请退款", "怎么申请发票")
    expect(result.locator("mark")).to_have_text(["退款", "发票"])
    expect(result.locator("ol").first.locator("li")).to_have_text(["怎么", "申请", "退款"])
    score = matcher.score("怎么申请退款", "怎么申请发票")
    assert float(result.locator("b").inner_text()) == pytest.approx(score, abs=1.1e-3)
    expect(result).not_to_contain_text("window")

    compare(page, "怎麼改密碼", "怎么改密码")
    expect(result).to_contain_text("Same question")
    expect(result.locator("b")).to_have_text("1.000")
    expect(result.locator("mark")).to_have_count(0)

    compare(page, "😀", "🚗")
    expect(result).to_contain_text("Different questions")

    compare(page, "退款" * 300, "退款")
    expect(result).to_contain_text("only its start was scored")
    expect(result.locator("mark")).to_have_count(299)

    compare(page, "退款", " ")
    expect(page.locator("#compare .error")).to_contain_text("text2 is empty")
    expect(result).to_be_empty()


def test_the_language_follows_the_browser_and_a_phone_needs_no_sideways_scroll(browser, client):
    phone = {"locale": "zh-CN", "viewport": {"width": 320, "height": 640}}
    with visiting(browser, client, **phone) as page:
        page.get_by_label("句子一").fill("w" * 100)
        page.get_by_label("句子二").fill("w" * 100)
        page.get_by_label("句子二").press("Enter")
        expect(page.locator("#comparison")).to_contain_text("意思相同")
        assert page.locator("html").evaluate("root => root.scrollWidth") == 320
        page.get_by_role("button", name="English").click()
        expect(page.locator("#comparison")).to_contain_text("Same question")
        expect(page.locator("html")).to_have_attribute("lang", "en")


def test_the_example_faq_can_be_uploaded_and_asked(browser, empty, tmp_path):
    with visiting(browser, empty) as page:
        with page.expect_download() as download:
            page.get_by_role("link", name="Download an example").click()
        download.value.save_as(tmp_path / "shop.csv")
        page.get_by_label("File").set_input_files(tmp_path / "shop.csv")
        page.get_by_role("button", name="Upload").click()
        expect(page.locator("#uploaded")).to_have_text("Saved shop Entries 6 Phrasings 18")
        result = ask(page, "怎么开发票")
        expect(result.locator(".verdict")).to_have_text("Answer")
        expect(result.locator("li").first).to_contain_text("申请开票")
        expect(ask(page, "🚗").locator(".verdict")).to_have_text("Hand over to a person")


def test_an_faq_is_replaced_only_after_confirmation(browser, empty):
    def answers():
        return [entry["answer"] for entry in empty.get("/faqs/shop").json()["entries"]]

    with visiting(browser, empty) as page:
        expect(page.locator("#upload")).to_be_visible()
        page.wait_for_load_state("networkidle")
        empty.put("/faqs/shop", json={"entries": [{"questions": ["怎么退款"], "answer": "旧"}]})
        asked, error = [], page.locator("#upload .error")

        page.once("dialog", lambda dialog: (asked.append(dialog.message), dialog.dismiss()))
        upload(page, "shop", [("怎么退款", "新")])
        expect(page.locator("#upload button")).to_have_attribute("aria-disabled", "false")
        assert "replaces all its entries" in asked[0]
        upload(page, "shop/", [("怎么退款", "新")])
        expect(error).to_contain_text("slash")
        assert answers() == ["旧"]

        page.on("dialog", lambda dialog: dialog.accept())
        upload(page, "shop", [("怎么退款", "")])
        expect(error).to_contain_text("answer")
        assert answers() == ["旧"]
        upload(page, "shop", [("怎么退款", "新")])
        expect(page.locator("#uploaded")).to_contain_text("Saved shop")
        assert answers() == ["新"]


def test_markup_stays_text(browser, empty):
    name = '<img src=x onerror="alert(1)">?#%41'
    with visiting(browser, empty) as page:
        words = compare(page, MARKUP, "退款").locator("ol").first
        expect(words).to_have_text(MARKUP.replace(" ", ""))

        upload(page, name, [(MARKUP + "怎么退款", MARKUP)])
        expect(page.locator("#uploaded")).to_contain_text(name)
        expect(page.locator("#faq option")).to_have_text([name])
        result = ask(page, MARKUP + "怎么退款")
        expect(result.locator("li strong")).to_have_text(MARKUP + "怎么退款")
        expect(result.locator("li p")).to_have_text(MARKUP)
        expect(page.locator("main img")).to_have_count(0)

        empty.delete(f"/faqs/{quote(name)}").raise_for_status()
        ask(page, "怎么退款")
        expect(page.locator("#ask .error")).to_contain_text(name)
        expect(page.locator("main img")).to_have_count(0)


def test_the_key_is_asked_for_and_not_stored(browser, matcher, database_url):
    with (
        serving([matcher.model], api_key="密钥-key", database_url=database_url) as client,
        visiting(browser, client) as page,
    ):
        key = page.get_by_label("API key")
        key.fill("wrong")
        key.press("Enter")
        expect(page.locator("#unlock .error")).to_contain_text("missing or wrong")
        key.fill("密钥-key")
        key.press("Enter")
        expect(compare(page, "退款", "退款")).to_contain_text("Same question")
        expect(key).to_be_hidden()
        assert page.context.storage_state() == {"cookies": [], "origins": []}
        page.reload()
        expect(key).to_have_value("")


def test_a_service_that_keeps_its_faqs_private_says_why(browser, matcher, database_url):
    # Only the setting says so: the test's server still listens on loopback.
    with (
        serving([matcher.model], host="0.0.0.0", database_url=database_url) as client,
        visiting(browser, client) as page,
    ):
        expect(page.locator("#ask .error")).to_contain_text("JINYI_API_KEY")
        expect(compare(page, "退款", "退款")).to_contain_text("Same question")


def test_the_api_reference_works_offline(browser, client):
    with visiting(browser, client, "/docs") as page:
        route = page.locator(".opblock", has=page.locator("[data-path='/similarity']"))
        route.locator(".opblock-summary-control").click()
        route.get_by_role("button", name="Execute").click()
        expect(route.locator(".live-responses-table")).to_contain_text('"similar"')
