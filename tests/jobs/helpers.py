"""Jobs of a chosen length, and ways to catch them at work."""

import time

from benchmarks.workers import job_processes

# V(B) = 1, and V(A) = gamma.
CHAIN = "state,reward,next_state,terminal\nA,0,B,false\nB,1,B,true\n"


def quick(server, **more):
    return {"dataset": server.upload("chain.csv", CHAIN)["id"], "gamma": 0.9, **more}


def slow(server, rounds=60_000):
    """Value iteration that cannot converge in its rounds. The default takes about a second."""
    mdp = server.call("POST", "/mdps", json={"kind": "circle"})["id"]
    return {"mdp": mdp, "gamma": 0.9999999, "method": "vi", "options": {"rounds": rounds}}


def endless(server):
    return slow(server, 10_000_000)


def submit(server, request):
    return server.call("POST", "/jobs", json=request)


def reread(server, job):
    return server.call("GET", f"/jobs/{job['id']}")


def log_of(server, job):
    return server.call("GET", f"/jobs/{job['id']}/iterations")["data"]


def models_of(server, job):
    return [model["id"] for model in server.call("GET", "/models?limit=100")["data"] if model["job"] == job["id"]]


def until(probe, patience=60):
    """The first true value of `probe()`."""
    deadline = time.monotonic() + patience
    while not (value := probe()):
        assert time.monotonic() < deadline, "the condition never held"
        time.sleep(0.01)
    return value


def at_work(server, job, attempt=1):
    """Wait until this attempt at the job has logged an iteration."""

    def has_logged():
        now = reread(server, job)
        return (now["status"], now["attempt"]) == ("running", attempt) and now["progress"]["iteration"]

    until(has_logged)


def only_job_process(owner):
    """The process of the one job that a server or worker runs."""
    return until(lambda: len(found := job_processes(owner.process.pid)) == 1 and found[0])


def assert_finished_once(server, job):
    """It succeeded, with one model, and a log that one attempt wrote."""
    job = server.finish(job, patience=120)
    assert job["status"] == "succeeded", job["error"]
    assert models_of(server, job) == [job["model"]]
    log = log_of(server, job)
    assert [row["seconds"] for row in log] == sorted(row["seconds"] for row in log)
    assert (log[0]["iteration"], log[-1]["iteration"]) == (1, job["progress"]["iteration"])
    return job
