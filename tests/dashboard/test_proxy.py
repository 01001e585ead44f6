"""Behind a real nginx with TLS, set up as the manual says, at another address and under a sub-path."""

import re
import ssl
import subprocess
from contextlib import suppress

import httpx
import pytest
from playwright.sync_api import expect

from benchmarks.server import free_port
from service.auth import COOKIE
from service.keys.keyring import make_ticket
from tests.dashboard.conftest import PATIENCE_MS
from tests.service.helpers import CHAIN, CHAIN_SPEC, eventually, problem
from tests.tools import ROOT, tool

CONFIGURATION = """
daemon off; master_process off; pid nginx.pid; error_log stderr;
events {{}}
http {{
    access_log off;
    client_body_temp_path temp; proxy_temp_path temp; fastcgi_temp_path temp; uwsgi_temp_path temp; scgi_temp_path temp;
    server {{
        listen 127.0.0.1:{port} ssl; ssl_certificate cert.pem; ssl_certificate_key key.pem;
        proxy_bind 127.0.0.2;
        {location}
    }}
}}
"""


@pytest.fixture(scope="module")
def proxied(server, tmp_path_factory):
    """The service's public address, and a client that trusts its certificate."""
    nginx, folder, port = tool("nginx", "/usr/sbin/nginx"), tmp_path_factory.mktemp("nginx"), free_port()
    key = ["-newkey", "rsa:2048", "-nodes", "-keyout", "key.pem"]
    certificate = ["-x509", "-out", "cert.pem", "-subj", "/CN=kbb", "-addext", "subjectAltName=IP:127.0.0.1"]
    subprocess.run([tool("openssl"), "req", *key, *certificate], cwd=folder, capture_output=True, check=True)
    (location,) = re.findall(r"```nginx\n(.*?)```", (ROOT / "docs/deploying.md").read_text(), re.DOTALL)
    location = location.replace("http://127.0.0.1:8000", server.url).replace("$http_host", "$host")  # without its port
    (folder / "nginx.conf").write_text(CONFIGURATION.format(port=port, location=location))

    url, trust = f"https://127.0.0.1:{port}/kbb", ssl.create_default_context(cafile=folder / "cert.pem")
    client = httpx.Client(base_url=url, verify=trust, trust_env=False, timeout=120)

    def answers():
        with suppress(httpx.ConnectError):
            return client.get("/healthz").is_success

    with subprocess.Popen([nginx, "-p", folder, "-c", "nginx.conf", "-e", "stderr"]) as process:
        try:
            eventually(answers)
            yield url, client
        finally:
            process.terminate()


def test_a_browser_signs_in_evaluates_and_signs_out(server, proxied, browser):
    url, strays = proxied[0], []
    with browser.new_context(ignore_https_errors=True) as context:
        context.set_default_timeout(PATIENCE_MS)
        page = context.new_page()
        page.on("request", lambda sent: sent.url.startswith((f"{url}/", "data:")) or strays.append(sent.url))
        page.goto(f"{url}/sign-in?ticket={make_ticket(server.token, 60)}")
        (cookie,) = context.cookies()
        assert (cookie["name"], cookie["secure"], cookie["path"]) == (COOKIE, True, "/kbb")

        page.locator("input[type=file]").first.set_input_files(
            {"name": "a.csv", "mimeType": "", "buffer": CHAIN.encode()}
        )
        page.wait_for_url(f"{url}/datasets/*")
        page.locator("form[action$='/jobs']").evaluate("form => form.requestSubmit()")
        page.wait_for_url(f"{url}/models/*")
        links = page.locator("a[href], form[action]").evaluate_all(
            "all => all.map(each => new URL(each.getAttribute('href') ?? each.getAttribute('action'), location).href)"
        )
        assert [link for link in links if not link.startswith(f"{url}/")] == []

        page.get_by_role("button", name="Sign out").click()
        page.wait_for_url(f"{url}/sign-in")
        assert context.cookies() == []
        page.goto(f"{url}/docs")
        expect(page.get_by_text("/v1/datasets").first).to_be_visible()
    assert strays == []


def test_the_api_keeps_its_guard_and_names_the_sub_path(server, proxied):
    _, client = proxied
    problem(client.get("/v1/models"), 401)
    assert client.get("/openapi.json").json()["servers"] == [{"url": "/kbb"}]
    assert "servers" not in server.http.get("/openapi.json").json()
    request = {"mdp": server.call("POST", "/mdps", json=CHAIN_SPEC)["id"], "gamma": 0.5, "method": "exact"}
    answer = client.post("/v1/jobs", json=request, headers={"Authorization": f"Bearer {server.token}"})
    assert answer.headers["location"] == f"/kbb/v1/jobs/{answer.json()['id']}"


def test_a_write_by_cookie_must_still_come_from_the_public_origin(server, proxied):
    url, client = proxied
    origin = url.removesuffix("/kbb")
    client.post("/sign-in", data={"token": server.token})
    assert client.post("/v1/mdps", json=CHAIN_SPEC, headers={"Origin": origin}).status_code == 201
    for headers in ({"Origin": "https://elsewhere"}, {"Origin": "https://127.0.0.1:1", "Sec-Fetch-Site": "same-site"}):
        problem(client.post("/v1/mdps", json=CHAIN_SPEC, headers=headers), 403)
    client.cookies.clear()


@pytest.mark.parametrize("prefix", ["//elsewhere", '/"><b>', "/..", "kbb", "/v1"])
def test_an_odd_prefix_opens_nothing_and_leads_nowhere_else(server, prefix):
    stranger, headers = server.client(None), {"X-Forwarded-Prefix": prefix}
    problem(stranger.get("/v1/models", headers=headers), 401)
    assert stranger.post("/sign-out", headers=headers).headers["location"] in ("/sign-in", "/v1/sign-in")
