"""The steward's page, request by request."""

import http.client
import os
import re
import signal
import socket
import stat
import subprocess
from concurrent.futures import ThreadPoolExecutor
from urllib.parse import urlencode, urlsplit

import pytest
from support import Practice, eventually

DEATHS = 'print(sum(federated("patients", columns=list("died"))))'


def request(link, path, form=None, **headers):
    connection = http.client.HTTPConnection(urlsplit(link).netloc, timeout=60)
    headers = {name.replace("_", "-"): value for name, value in headers.items()}
    if form is not None:
        headers["Content-Type"] = "application/x-www-form-urlencoded"
    connection.request("GET" if form is None else "POST", path, form and urlencode(form), headers)
    response = connection.getresponse()
    response.text = response.read().decode()
    connection.close()
    return response


class Session:
    def __init__(self, link):
        signed_in = request(link, f"/?{urlsplit(link).query}")
        self.link, self.cookie = link, signed_in.headers["Set-Cookie"].split(";")[0]
        self.base = signed_in.headers["Location"].removesuffix("/studies")

    def get(self, path):
        return request(self.link, path, Cookie=self.cookie)

    def post(self, path, form):
        return request(self.link, path, form, Cookie=self.cookie, Sec_Fetch_Site="same-origin")

    def study(self):
        """The address of the first study, and the form that approves it."""
        path = re.search(r'href="([^"]+/studies/[^"]+)"', self.get(f"{self.base}/studies").text)[1]
        page = eventually(lambda: 'role="status"' not in (text := self.get(path).text) and text)
        return path, dict(re.findall(r'type="hidden" name="(\w+)" value="(\w+)"', page)) | {"by": "Grace"}


@pytest.fixture
def session(practice):
    practice.ask(DEATHS)
    return Session(practice.link)


def test_a_request_without_the_secret_changes_nothing_and_shows_nothing(practice, session):
    path, form = session.study()
    form["reason"] = "no"
    before = practice.audit_entries()
    for cookie in [{}, {"Cookie": "fedra="}, {"Cookie": session.cookie[:-1]}, {"Cookie": f"fedra={session.base[1:]}"}]:
        for action in ("approve", "reject", "withdraw", "rehearse"):
            assert (
                request(practice.link, f"{path}/{action}", form, Sec_Fetch_Site="same-origin", **cookie).status == 403
            )
        for page in (
            path,
            f"{session.base}/studies",
            f"{session.base}/releases",
            f"{session.base}/data-sets",
            "/x/y",
            "/?secret=",
        ):
            response = request(practice.link, page, **cookie)
            assert response.status == 403 and "Sign in" in response.text and "patients" not in response.text
            assert "Set-Cookie" not in response.headers and session.base not in response.text
    assert len(practice.studies("waiting")) == 1 and practice.audit_entries() == before
    assert session.post(f"{path}/approve", form).status == 303 and len(practice.studies("approved")) == 1


def test_a_form_must_come_from_the_page_itself(practice, session):
    path, form = session.study()
    own = f"http://{urlsplit(practice.link).netloc}"
    for origin in [
        {},
        {"Origin": "null"},
        {"Origin": "http://127.0.0.1:1"},
        {"Sec_Fetch_Site": "same-site", "Origin": own},
    ]:
        assert request(practice.link, f"{path}/approve", form, Cookie=session.cookie, **origin).status == 403
    assert len(practice.studies("waiting")) == 1
    assert request(practice.link, f"{path}/approve", form, Cookie=session.cookie, Origin=own).status == 303


def test_a_decision_rests_on_what_the_page_showed(practice, session):
    path, form = session.study()
    for field, value, complaint in [
        ("by", " ", "your name"),
        ("runs", "0", "whole number"),
        ("columns", "labs", "no data set"),
    ]:
        response = session.post(f"{path}/approve", form | {field: value})
        assert response.status == 422 and complaint in response.text
    assert "a reason" in session.post(f"{path}/reject", form).text
    session.post(f"{path}/rehearse", {"by": ""})
    assert "the preview has changed" in session.post(f"{path}/approve", form).text

    path, form = session.study()
    practice.decide_next("reject", "--reason", "Too late")
    assert "another decision" in session.post(f"{path}/approve", form | {"overrule": "true"}).text
    session.post(f"{path}/rehearse", {"by": ""})
    path, form = session.study()
    assert "has been rejected" in session.post(f"{path}/approve", form).text and practice.studies("approved") == []
    assert session.post(f"{path}/approve", form | {"overrule": "true", "columns": "patients=sex\r\n"}).status == 303
    assert practice.audit_entries()[-1]["scope"]["patients"]["used"] == ["died", "sex"]


def test_the_page_tells_of_a_log_that_was_edited_or_cut_short(practice, session):
    log, page = practice.folder / "north/audit.jsonl", f"{session.base}/releases"
    whole = log.read_text()
    log.write_text(whole.replace('"ada"', '"eve"', 1))
    assert "this entry was edited" in session.get(page).text
    log.write_text(whole.partition("\n")[0] + "\n")
    assert "not as it was written" in session.get(page).text
    log.write_text(whole)
    log.rename(log.with_name("audit.jsonl.1"))
    practice.ask(DEATHS)
    shown = session.get(page).text
    for ending in ("1.bak", "2.zst"):
        log.with_name(f"audit.jsonl.{ending}").write_text(whole)
    assert "The audit chain holds" in shown and session.get(page).text == shown


def test_the_secret_is_private_lasts_and_can_be_renewed(tmp_path):
    with Practice.running(tmp_path) as first:
        secret = first.link.split("=")[1]
        assert first.link.startswith("http://127.0.0.1:") and secret not in (tmp_path / "north/log").read_text()
        assert stat.S_IMODE((tmp_path / "north/.fedra-console").stat().st_mode) == 0o600
        assert not (tmp_path / "east/.fedra-console").exists()
    with Practice.running(tmp_path) as second:
        assert second.link.endswith(secret)
        session = Session(second.link)
        renewed = Session(second.steward("console", "--renew").strip())
        assert [own.get(f"{own.base}/studies").status for own in (session, renewed)] == [403, 200]


def test_idle_connections_are_closed_and_hold_up_no_one(practice):
    address = urlsplit(practice.link)
    idle = [socket.create_connection((address.hostname, address.port), timeout=60) for _ in range(80)]
    session = Session(practice.link)
    assert session.get(f"{session.base}/studies/x").status == 404 and idle[0].recv(1) == b""
    for connection in idle:
        connection.close()


def edit_site(practice, change):
    file = practice.folder / "north/site.toml"
    file.write_text(change(file.read_text()))


def reload(practice):
    before = practice.audit_entries()
    os.kill(practice.worker_of_north(), signal.SIGHUP)
    eventually(lambda: practice.audit_entries() != before)


def test_a_preview_goes_by_the_rules_in_force(practice, session):
    edit_site(practice, lambda text: text + "single_values = false\n")
    path, form = session.study()
    assert "the worker still follows the old rules" in session.get(path).text and "preview" not in form
    with pytest.raises(subprocess.CalledProcessError):
        practice.decide_next("approve")
    reload(practice)
    assert session.post(f"{path}/approve", session.study()[1]).status == 303


def test_of_two_decisions_at_once_only_one_is_taken(practice, session):
    for _ in range(5):
        path, form = session.study()
        practice.steward("approvals", "approve", path.split("/")[-1][:64], "--overrule")
        form = session.study()[1] | {"reason": "no"}
        with ThreadPoolExecutor() as pool:
            sent = pool.map(session.post, [f"{path}/reject", f"{path}/withdraw"], [form, form])
        assert sorted(response.status for response in sent) == [303, 422]


def test_the_form_names_what_an_earlier_approval_carries_over(practice, session):
    practice.decide_next("approve", "--columns", "patients", "--runs", "1")
    practice.submit(DEATHS).communicate()
    practice.submit(DEATHS).communicate()
    form = session.get(session.study()[0]).text.partition('id="approve"')[2]
    assert "patients: every column" in form and "If empty, 1 run." in form


def test_a_decision_that_has_no_effect_is_not_shown_as_one(practice, session):
    path, form = session.study()
    edit_site(practice, lambda text: 'trusted = ["ada"]\n' + text)
    reload(practice)
    assert "needs no approval" in (page := session.get(path).text) and "<form" not in page
    assert "No study waits" in session.get(f"{session.base}/studies").text
    assert session.post(f"{path}/reject", form | {"reason": "no"}).status == 422


def test_a_rejection_ends_an_endless_rehearsal(practice):
    practice.ask(DEATHS + "\nwhile (TRUE) { x = 1 }")
    session = Session(practice.link)
    path = re.search(r'href="([^"]+/studies/[^"]+)"', session.get(f"{session.base}/studies").text)[1]
    assert "is under way" in session.get(path).text
    rejected = session.post(f"{path}/reject", {"by": "Grace", "reason": "It never ends", "decisions": 0})
    session.get(rejected.headers["Location"])
    practice.ask(DEATHS)
    assert "preview" in session.study()[1]
