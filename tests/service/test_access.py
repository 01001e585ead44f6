import json
import re
import stat

import pytest

from service.auth import COOKIE
from service.keys.keyring import make_cookie, make_ticket
from tests.service.helpers import CHAIN, CHAIN_SPEC, eventually, problem, unfinished_upload

OPEN = {"/healthz", "/readyz"}


def make_key(server, *scopes):
    return server.call("POST", "/keys", json={"name": "test", "scopes": scopes})


def scope_by_the_manual(method, path):
    if path.startswith("/v1/keys"):
        return "keys"
    return "read" if method == "get" else "predict" if path == "/v1/models/{id}/predict" else "write"


def test_every_route_against_every_scope(server):
    clients = {scope: server.client(make_key(server, scope)["token"]) for scope in ("predict", "read", "write")}
    strangers = [server.client(None), server.client("kbb_wrong")]
    paths = strangers[0].get("/openapi.json").json()["paths"]
    operations = [(method, path, operation) for path in paths for method, operation in paths[path].items()]
    assert len(operations) > 25

    for method, path, operation in operations:
        url = re.sub(r"{\w+}", "absent", path)
        if path in OPEN:
            assert "security" not in operation
            assert strangers[0].request(method, url).status_code == 200
            continue
        needed = scope_by_the_manual(method, path)
        assert operation["x-scope"] == needed
        for stranger in strangers:
            response = stranger.request(method, url)
            problem(response, 401)
            assert response.headers["www-authenticate"] == "Bearer"
        for scope, client in clients.items():
            allowed = (200, 404, 415, 422) if scope == needed else (403,)
            assert client.request(method, url).status_code in allowed, (method, path, scope)
        assert server.http.request(method, url).status_code in (200, 404, 415, 422)


def test_a_stranger_is_refused_before_the_body_is_read(server):
    with unfinished_upload(server, 10**9, "wrong") as connection:
        assert connection.recv(100).startswith(b"HTTP/1.1 401")


def test_a_key_is_shown_once_and_can_be_revoked(server):
    key = make_key(server, "predict", "read", "write")
    client = server.client(key.pop("token"))
    assert server.call("GET", "/keys")["data"][0] == key
    assert client.get("/v1/models").status_code == 200
    problem(client.post("/v1/keys", json={"name": "heir", "scopes": ["read"]}), 403)
    problem(server.http.post("/v1/keys", json={"name": "deputy", "scopes": ["keys"]}), 422)
    server.call("DELETE", f"/keys/{key['id']}")
    problem(client.get("/v1/models"), 401)


def test_the_cookie_reads_but_only_writes_from_its_own_origin(server):
    browser = server.client(None)
    browser.cookies[COOKIE] = make_cookie(server.token, 60)
    assert browser.get("/v1/models").status_code == 200
    for origin in ({}, {"Origin": "null"}, {"Origin": "http://127.0.0.1:1"}, {"Origin": "http://["}):
        problem(browser.post("/v1/mdps", json=CHAIN_SPEC, headers=origin), 403)
    response = browser.post("/v1/mdps", json=CHAIN_SPEC, headers={"Origin": server.url})
    assert response.status_code == 201
    assert "access-control-allow-origin" not in response.headers


def test_a_cookie_has_no_more_life_or_power_than_its_key(server):
    def answer(cookie, method="GET"):
        headers = {"Cookie": f"{COOKIE}={cookie}", "Origin": server.url}
        return server.client(None).request(method, "/v1/datasets", headers=headers).status_code

    key = make_key(server, "read")["id"]
    cookie = make_cookie(server.token, 60, key)
    assert (answer(cookie), answer(cookie, "POST")) == (200, 403)
    assert answer(cookie.replace(key, "first")) == 401
    assert answer(make_cookie(server.token, -5)) == answer(make_cookie("another token", 60)) == 401
    server.call("DELETE", f"/keys/{key}")
    assert answer(cookie) == 401


def test_the_printed_link_signs_in_once_and_is_good_for_nothing_else(start_server):
    server = start_server("--no-worker")
    link, ticket = eventually(lambda: re.search(r"http\S+ticket=(\S+)", server.log_file.read_text())).group(0, 1)
    problem(server.client(ticket).get("/v1/models"), 401)
    problem(server.client(None).get("/v1/models", headers={"Cookie": f"{COOKIE}={ticket}"}), 401)

    browser = server.client(None)
    assert browser.get(link).status_code == browser.get(link).status_code == 303
    assert browser.get("/v1/models").status_code == 200
    problem(browser.get("/v1/keys"), 403)

    server.kill()
    server.start()
    assert server.client(None).get(link).status_code == 401


def test_only_a_live_ticket_of_this_server_signs_in(server):
    for ticket in (make_ticket(server.token, -5), make_ticket("another token", 60), make_cookie(server.token, 60)):
        assert server.client(None).get("/sign-in", params={"ticket": ticket}).status_code == 401


def test_the_first_start_makes_a_private_token_and_no_token_is_logged_or_stored(start_server):
    server = start_server("--no-worker", token=None, log_level="DEBUG")
    file = server.data_dir / "token"
    token = file.read_text().strip()
    assert stat.S_IMODE(file.stat().st_mode) == 0o600
    problem(server.http.get("/v1/models"), 401)

    server.http = server.client(token)
    key = make_key(server, "read")["token"]
    response = server.client(key).get("/v1/models", params={"token": token})
    eventually(lambda: response.headers["x-request-id"] in server.log_file.read_text())
    line = next(line for line in server.log_file.read_text().splitlines() if response.headers["x-request-id"] in line)
    assert json.loads(line).items() >= {"method": "GET", "path": "/v1/models", "status": 200}.items()
    for written in server.folder.rglob("*"):
        if written.is_file() and written != file:
            assert token.encode() not in written.read_bytes()
            assert key.encode() not in written.read_bytes()


def test_api_processes_follow_each_other(api, start_server, chain_artifact):
    one, other = api, start_server("--no-worker", **api.settings)
    model, key = one.upload("chain.kbb", chain_artifact, to="/models")["id"], make_key(one, "predict")
    client = other.client(key["token"])

    def predict():
        return client.post(f"/v1/models/{model}/predict", json={"states": [{"state": "B"}]})

    assert predict().json()["values"] == pytest.approx([1])

    # With no worker, these jobs stay queued, and keep what they need.
    for path, field, id in [
        ("datasets", "dataset", one.upload("chain.csv", CHAIN)["id"]),
        ("mdps", "mdp", one.call("POST", "/mdps", json=CHAIN_SPEC)["id"]),
    ]:
        job = one.call("POST", "/jobs", json={field: id, "gamma": 0.9})["id"]
        assert job in problem(other.http.delete(f"/v1/{path}/{id}"), 409)
        one.call("POST", f"/jobs/{job}/cancel")
        other.call("DELETE", f"/{path}/{id}")

    cookie, twin = ({"Cookie": f"{COOKIE}={make_cookie(one.token, 60)}"} for _ in range(2))
    one.client(None).post("/sign-out", headers=cookie)
    problem(one.client(None).get("/v1/models", headers=cookie), 401)
    eventually(lambda: other.client(None).get("/v1/models", headers=cookie).status_code == 401)
    assert other.client(None).get("/v1/models", headers=twin).status_code == 200

    one.call("DELETE", f"/models/{model}")
    eventually(lambda: predict().status_code == 404)
    one.call("DELETE", f"/keys/{key['id']}")
    eventually(lambda: predict().status_code == 401)
