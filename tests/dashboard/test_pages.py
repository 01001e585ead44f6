"""Access to the pages, and their rarer states. These need no browser."""

import re

import numpy as np
import pytest

from service.dashboard import asking, comparing, datasets, home, jobs, models
from service.jobs.schemas import JobRequest
from service.keys.keyring import make_ticket

PAGES = [
    (method, route.path.replace("{id}", "absent"))
    for module in (home, datasets, asking, comparing, jobs, models)
    for route in module.router.routes
    for method in route.methods
]


def signed_in(server, token):
    client = server.client(None)
    client.headers["Origin"], client.follow_redirects = server.url, True
    client.post("/sign-in", data={"token": token})
    return client


@pytest.fixture
def user(server):
    return signed_in(server, server.token)


def test_every_page_asks_a_stranger_to_sign_in(server):
    stranger = server.client(None)
    for method, path in PAGES:
        response = stranger.request(method, path)
        assert (response.status_code, "Sign in" in response.text) == (401, True), path
        assert "default-src 'none'" in response.headers["content-security-policy"]


def test_a_read_key_and_another_site_change_nothing(server, user):
    reader = signed_in(server, server.call("POST", "/keys", json={"name": "reader", "scopes": ["read"]})["token"])
    assert reader.get("/").status_code == 200
    for path in [path for method, path in PAGES if method == "POST"]:
        assert reader.post(path).status_code == 403, path
        assert user.post(path, headers={"Origin": "null"}).status_code == 403, path


def test_a_correction_is_reported_without_alarm(server, user):
    """Customers join in each month but the last, and one in five leaves every month."""
    rng, rows = np.random.default_rng(0), []
    for who in range(760):
        for month in range(who // 40, 20):
            rows.append((who, month, rng.random(), 1, int(rng.random() < 0.2)))
            if rows[-1][-1]:
                break
    log = "episode,time,usage,reward,terminal\n" + "\n".join(",".join(map(str, row)) for row in rows)
    job = server.run(dataset=server.upload("log.csv", log)["id"], gamma=0.9, columns={"state": ["usage"]})
    page = user.get(f"/models/{job['model']}").text
    assert "were given no weight" in page
    assert "The checks found no problem" in page


def test_an_old_link_a_wrong_token_and_signing_out(server, user):
    stranger = server.client(None)
    assert "expired" in stranger.get("/sign-in", params={"ticket": make_ticket(server.token, -1)}).text
    assert "token is wrong" in stranger.post("/sign-in", data={"token": "wrong"}).text
    assert not stranger.cookies
    user.post("/sign-out")
    assert user.get("/").status_code == 401


def test_what_is_absent_gets_a_page_that_says_so(user):
    for path in ("/datasets/absent", "/jobs/absent", "/models/absent", "/jobs/compare?job=absent"):
        response = user.get(path)
        assert (response.status_code, "Nothing here" in response.text) == (404, True)
    assert "Tick from 1 to 6" in user.get("/jobs/compare").text


def test_the_form_starts_from_an_earlier_question(user, job):
    page = user.get(f"/datasets/{job['request']['dataset']}", params={"like": job["id"]}).text
    assert 'name="gamma" value="0.5"' in page
    assert re.findall(r'<option value="\d" selected>(\w+)', page) == ["earned", "who", "over", "move"]
    assert "leaves out" not in page


def test_the_form_says_what_it_cannot_repeat(server, user, job):
    tuned = server.run(**job["request"] | {"options": {"rounds": 3}})
    assert "also set <code>options" in user.get(f"/datasets/{job['request']['dataset']}?like={tuned['id']}").text


def test_pages_outlive_what_they_refer_to(user, job):
    user.post(f"/datasets/{job['request']['dataset']}/delete")
    assert "log.csv (deleted)" in user.get(f"/jobs/{job['id']}").text
    user.delete(f"/v1/models/{job['model']}")
    assert "model was deleted" in user.get(f"/jobs/{job['id']}").text
    assert job["id"] not in user.post(f"/jobs/{job['id']}/delete").text


def test_a_deleted_result_leaves_the_list_and_its_comparisons(server, user, job):
    other = server.run(**job["request"] | {"gamma": 0.25})
    assert "reward: earned" in user.get("/").text
    assert job["id"] not in user.post(f"/models/{job['model']}/delete").text
    assert "left out: 1 run" in user.get("/jobs/compare", params={"job": [job["id"], other["id"]]}).text


def test_an_unknown_address_gets_a_page_only_in_a_browser(user):
    assert "Nothing here" in user.get("/nowhere", headers={"Accept": "text/html"}).text
    assert user.get("/nowhere").json()["code"] == "not_found"


def test_signing_in_returns_only_to_a_page_of_this_server(server):
    for asked, reached in {"/jobs/a?b=c": "/jobs/a?b=c", "//other": "/", "/\\other": "/", "other": "/"}.items():
        answer = server.client(None).post("/sign-in", data={"token": server.token, "next": asked})
        assert answer.headers["location"] == reached


def test_an_unfinished_solve_gives_a_bound_and_other_methods_keep_its_horizon(server, user):
    spec = {"state": ["A", "B"], "next_state": ["B", "A"], "probability": [1, 1], "reward": [5, 1]}
    mdp = server.call("POST", "/mdps", json=spec | {"kind": "tabular"})["id"]
    model = server.run(mdp=mdp, gamma=0.99, method="vi", options={"rounds": 1})["model"]
    page = user.get(f"/models/{model}").text
    assert "Value of the process" in page and "The true value is between" in page
    assert "Exact to within" not in page and "95%" not in page

    asked = JobRequest(mdp=mdp, gamma=1, method="exact", options={"horizon": 3, "rounds": 5})
    assert asked.varied({"method": "fvi"}).options.model_dump(exclude_defaults=True) == {"horizon": 3}


def test_a_faulty_spec_is_refused_and_not_taken_for_a_log(server, user):
    entries = "state,next_state,probability,reward\nA,A,0.5,1\nA,B,0.2,1\nB,B,1,0\n"
    answer = user.post("/datasets", files={"file": ("faulty.csv", entries)})
    assert answer.status_code == 422 and "0.7" in answer.text and "propensity" in answer.text
    assert "faulty.csv" not in [dataset["name"] for dataset in server.call("GET", "/datasets")["data"]]
    log = user.post("/datasets", files={"file": ("log.csv", entries.replace("probability", "propensity"))})
    assert log.url.path.startswith("/datasets/ds_")


def test_an_uploaded_model_and_a_scoring_job(server, user, job):
    model = server.upload("m.kbb", server.http.get(f"/v1/models/{job['model']}/artifact").content, to="/models")["id"]
    scoring = server.finish(server.call("POST", f"/models/{model}/score", json={"dataset": job["request"]["dataset"]}))
    assert all(id in user.get("/").text for id in (model, scoring["id"]))
    assert "Try a state" in user.get(f"/models/{model}").text
    assert scoring["result"] in user.get(f"/jobs/{scoring['id']}").text


def test_an_exact_solution_with_a_forbidden_action(server, user):
    entries = {"state": ["A", "A", "B"], "action": ["stay", "go", "stay"], "next_state": ["A", "B", "B"]}
    spec = {"kind": "tabular", **entries, "probability": [1, 1, 1], "reward": [0, 0, 1]}
    mdp = server.call("POST", "/mdps", json=spec)["id"]
    model = server.run(mdp=mdp, gamma=0.5, method="exact", policy={"kind": "optimal"})["model"]
    assert "Exact to within" in user.get(f"/models/{model}").text
    answer = user.post(f"/models/{model}/predict", data={"cell": "B"}).text
    assert re.findall(r"<(?:output[^>]*|b|dt)>(\w+)", answer) == ["2", "stay", "stay"]
