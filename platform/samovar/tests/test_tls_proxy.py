"""SAMOVAR_PUBLIC_URL is all that a TLS proxy needs, however little the proxy passes on."""

import httpx2
import pytest

PUBLIC = "https://samovar.example:8443"


@pytest.fixture(scope="module")
def behind(installing):
    with installing(SAMOVAR_PUBLIC_URL=PUBLIC) as samovar:
        samovar.run("init")
        samovar.start("--role=web", wait=False).wait("web")
        yield samovar


def test_check_deploy_is_clean(behind):
    assert "no issues" in behind.run("check", "--deploy", "--fail-level=WARNING").stdout


@pytest.mark.parametrize("passed_on", [{}, {"Host": "samovar.example", "X-Forwarded-Proto": "https"}])
def test_signing_in_works_and_its_cookies_are_secure(behind, passed_on):
    page = httpx2.get(f"{behind.url}/admin/login/", headers=passed_on, timeout=120)
    assert page.status_code == 200 and page.headers["Strict-Transport-Security"] == "max-age=2592000"
    csrf = page.cookies["samovar_csrf"]
    form = {"username": "admin", "password": (behind.home / "first-password").read_text().strip()}
    headers = {**passed_on, "Cookie": f"samovar_csrf={csrf}", "X-CSRFToken": csrf}

    foreign = httpx2.post(page.url, data=form, headers={**headers, "Origin": "https://elsewhere.example"}, timeout=120)
    answer = httpx2.post(page.url, data=form, headers={**headers, "Origin": PUBLIC}, timeout=120)

    assert (foreign.status_code, answer.status_code) == (403, 302)
    assert {cookie.name for cookie in answer.cookies.jar if cookie.secure} >= {"samovar_session", "samovar_csrf"}


def test_plain_http_is_sent_to_the_public_address_and_other_names_are_refused(behind):
    answer = httpx2.get(f"{behind.url}/admin/?q=1", headers={"X-Forwarded-Proto": "http"}, timeout=120)
    assert (answer.status_code, answer.headers["Location"]) == (301, f"{PUBLIC}/admin/?q=1")
    assert httpx2.get(f"{behind.url}/admin/", headers={"Host": "elsewhere.example"}, timeout=120).status_code == 400
