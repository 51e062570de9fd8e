"""The steward's page, in headless Chromium. With FEDRA_SCREENSHOTS set to a folder, each page is saved there."""

import http.server
import os
import shutil
import threading

import pytest
from selenium import webdriver
from selenium.webdriver.common.by import By
from selenium.webdriver.common.keys import Keys
from support import eventually, needs_programs

needs_programs("chromium", "chromedriver")

DEATHS = 'P = federated("patients", type="frame")\nprint(sum(P[, "died"]) + " of " + nrow(P) + " died")\n'
OLDEST = '# Who is the oldest?\nP = federated("patients", type="frame")\nprint(min(P[, "born"]))\n'


@pytest.fixture(scope="module")
def chromium():
    options = webdriver.ChromeOptions()
    options.binary_location = shutil.which("chromium")
    # No name resolves, so the browser reaches nothing but loopback.
    rules = "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"
    for flag in ("--headless", "--no-sandbox", "--no-proxy-server", "--disable-dev-shm-usage", "--lang=en-US", rules):
        options.add_argument(flag)
    options.set_capability("goog:loggingPrefs", {"browser": "ALL"})
    with webdriver.Chrome(options, webdriver.ChromeService(shutil.which("chromedriver"))) as driver:
        driver.set_window_size(1200, 900)
        yield driver


class Page:
    def __init__(self, driver):
        self.driver = driver

    def text(self, selector="main"):
        return self.driver.find_element(By.CSS_SELECTOR, selector).text

    def all(self, selector):
        return self.driver.find_elements(By.CSS_SELECTOR, selector)

    def press(self, *keys):
        webdriver.ActionChains(self.driver).send_keys(*keys).perform()

    def tab_to(self, selector, text=""):
        """Moves there by the keyboard alone."""
        target = next(element for element in self.all(selector) if text in element.text)
        for _ in range(60):
            if self.driver.switch_to.active_element == target:
                return
            self.press(Keys.TAB)
        raise AssertionError(f"the keyboard does not reach {selector}")

    def type(self, selector, text):
        self.tab_to(selector)
        self.press(text)

    def choose(self, selector, text=""):
        """Follows a link or sends a form, and waits for the next page."""
        self.tab_to(selector, text)
        self.driver.execute_script("window.isOld = true")
        self.press(Keys.ENTER)
        eventually(lambda: self.driver.execute_script("return !window.isOld && document.readyState == 'complete'"))

    def open_study(self, hash):
        self.choose("nav a", "Studies")
        self.choose("td a", hash[:12])
        while self.all("[role=status]"):
            self.choose("[role=status] a")

    def save(self, name):
        if folder := os.environ.get("FEDRA_SCREENSHOTS"):
            height = self.driver.execute_script("return document.body.scrollHeight + outerHeight - innerHeight")
            self.driver.set_window_size(1200, height)
            self.driver.save_screenshot(os.path.join(folder, f"{name}.png"))
            self.driver.set_window_size(1200, 900)


@pytest.fixture
def page(chromium, practice):
    chromium.get(practice.link)
    return Page(chromium)


def waiting(practice, script, *flags, name="study.dml"):
    """Ada's command, which waits for the steward, and the script's hash."""
    before = set(practice.studies("waiting"))
    submitted = practice.submit(script, "--wait", *flags, name=name)
    return submitted, eventually(lambda: set(practice.studies("waiting")) - before).pop()


def test_a_steward_rejects_one_study_and_approves_another(page, practice):
    assert "secret" not in page.driver.current_url and "No study waits" in page.text()
    oldest, oldest_hash = waiting(practice, OLDEST, name="oldest.dml")
    deaths, deaths_hash = waiting(practice, DEATHS, name="deaths.dml")
    page.choose("nav a", "Studies")
    page.save("waiting")

    page.open_study(oldest_hash)
    assert [line.text for line in page.all("#script li")] == OLDEST.splitlines()
    assert "single values" in page.text("#preview .flag") and "patients: born" in page.text("#preview")
    page.save("study")
    page.type("#reject [name=by]", "Grace")
    page.type("#reject [name=reason]", "A date of birth is not in the protocol")
    page.choose("#reject button")
    assert page.text("h1 .state") == "rejected"
    assert "A date of birth is not in the protocol" in oldest.communicate()[1] and oldest.returncode == 3

    page.open_study(deaths_hash)
    page.type("#approve [name=by]", "Grace")
    page.type("#approve [name=until]", "01012020")
    page.type("#approve [name=runs]", "2")
    page.choose("#approve button")
    assert "in the past" in page.text("[role=alert]") and practice.studies("waiting") == [deaths_hash]
    page.save("complaint")
    page.type("#approve [name=until]", "03312099")
    page.choose("#approve button")
    assert deaths.communicate()[0] == "702.0 of 1400 died\n"
    [approval] = [entry for entry in practice.audit_entries() if entry["event"] == "approved"]
    assert (approval["by"], approval["runs"], approval["until"]) == ("Grace", 2, "2099-04-01T00:00:00Z")
    assert approval["scope"]["patients"]["used"] == ["died"]

    page.choose("nav a", "Studies")
    assert "the end of 2099-03-31, UTC 1 of 2" in page.text()
    page.save("decided")
    page.choose("nav a", "What has left")
    assert "The audit chain holds" in page.text("#chain") and practice.audit_entries()[-1]["hash"] in page.text(
        "#chain"
    )
    page.save("releases")
    page.choose("td a", "deaths.dml")
    assert "What left masked" in page.text() and "from died: sums" in page.text()
    page.save("release")
    page.choose("nav a", "Data sets")
    assert "aggregates of at least 5 people" in page.text() and "female, male" in page.text()
    page.save("data-sets")

    page.open_study(deaths_hash)
    page.save("approved")
    page.type("#withdraw [name=by]", "Grace")
    page.choose("#withdraw button")
    assert practice.studies("withdrawn") == [deaths_hash]


def test_a_script_full_of_markup_shows_as_text(page, practice):
    markup = "</code></li></ol><img src=x onerror=alert(1)><script>alert(2)</script><form id=approve>&lt;b&gt; <!--"
    script = f"# {markup}\n# \u202eevil\n{DEATHS}x = $k\nstop('{markup}')\n"
    (practice.folder / "ada/<i>.csv").write_text(markup)
    practice.ask(script, "--input", "<i>.csv", "-nvargs", f"k={markup}", name='"><b>bold.dml')
    [hash] = practice.studies("waiting")
    page.choose("nav a", "Studies")
    assert page.text("td") == '"><b>bold.dml'
    page.open_study(hash)
    lines = [line.text for line in page.all("#script li")]
    assert lines[:2] == [f"# {markup}", "# \\u{202e}evil"] and lines[-1] == markup
    assert markup in page.text("#script pre") and markup in page.text("#preview .alarm")
    assert page.all("img, script, b, i") == [] and len(page.all("#approve")) == 1
    page.save("markup")

    page.type("#reject [name=by]", "<b>Grace")
    page.type("#reject [name=reason]", "</textarea><i>no")
    page.choose("#reject button")
    assert "</textarea><i>no" in page.text("dl") and page.all("b, i") == []
    page.choose("nav a", "What has left")
    page.choose("td a", "bold.dml")
    assert '"><b>bold.dml' in page.text("h1") and page.all("img, script, b, i") == []
    assert not [entry for entry in page.driver.get_log("browser") if "Content Security Policy" in entry["message"]]


def test_another_origin_cannot_use_a_stewards_browser(page, practice):
    practice.ask(DEATHS)
    [hash] = practice.studies("waiting")
    page.open_study(hash)
    study = page.driver.current_url
    fields = "".join(field.get_attribute("outerHTML") for field in page.all("#approve [type=hidden]"))
    trap = f'<form method=post action="{study}/approve">{fields}<input name=by value=x><button>Go</button></form>'
    cookies = []

    class Handler(http.server.BaseHTTPRequestHandler):
        def do_GET(self):
            cookies.append(self.headers.get("Cookie"))
            self.send_response(200)
            self.send_header("Content-Type", "text/html")
            self.end_headers()
            self.wfile.write(f'{trap}<iframe src="{study}"></iframe>'.encode())

    # Another port of the same host is the hardest case, since a browser takes it for the same site.
    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        page.driver.get(f"http://127.0.0.1:{server.server_port}/")
        page.driver.switch_to.frame(0)
        assert page.all("#approve") == []
        page.driver.switch_to.default_content()
        page.choose("button")
        server.shutdown()
    assert "Another site sent this form" in page.text() and set(cookies) == {None}
    assert practice.studies("waiting") == [hash]


def test_without_the_secret_a_browser_is_asked_for_it(page, practice):
    page.driver.delete_all_cookies()
    page.driver.refresh()
    assert page.text("h1") == "Sign in"
    page.save("sign-in")
    page.type("[name=secret]", "wrong")
    page.choose("button")
    assert "not this site's secret" in page.text()
    page.type("[name=secret]", practice.link)
    page.choose("button")
    assert page.text("h1") == "Studies"
