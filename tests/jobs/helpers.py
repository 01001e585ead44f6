"""Jobs of a chosen length, and ways to catch them at work."""

from benchmarks.workers import job_processes
from service.context import Context
from service.jobs.tables import WorkerRow
from service.settings import Settings
from tests.service.helpers import CHAIN, eventually


def quick(server, **more):
    """A chain in which V(B) = 1 and V(A) = 0.9."""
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


def cancel_jobs(server):
    for job in server.call("GET", "/jobs?limit=100")["data"]:
        if job["status"] in ("queued", "running"):
            server.http.post(f"/v1/jobs/{job['id']}/cancel")


def forget_work(server):
    """Cancel the server's jobs, and drop what killed workers left in its database and its folder."""
    cancel_jobs(server)
    context = Context(Settings(**server.settings))
    with context.database.session() as session:
        session.query(WorkerRow).delete()
    if entries := context.queue._client.list_workflows():
        context.queue._client.delete_workflows([entry.workflow_id for entry in entries])
    context.database.engine.dispose()
    (server.folder / "workers.log").unlink(missing_ok=True)


def log_of(server, job):
    return server.call("GET", f"/jobs/{job['id']}/iterations")["data"]


def models_of(server, job):
    return [model["id"] for model in server.call("GET", "/models?limit=100")["data"] if model["job"] == job["id"]]


def at_work(server, job, attempt=1):
    """Wait until this attempt at the job has logged an iteration."""

    def has_logged():
        now = reread(server, job)
        return (now["status"], now["attempt"]) == ("running", attempt) and now["progress"]["iteration"]

    eventually(has_logged)


def only_job_process(owner):
    """The process of the one job that a server or worker runs."""
    return eventually(lambda: len(found := job_processes(owner.process.pid)) == 1 and found[0])


def paused(server, *owners):
    """A job that cannot end until its process is resumed, that process, and the server or worker that runs it."""
    job = submit(server, slow(server))
    found = eventually(lambda: [(p, owner) for owner in owners or [server] for p in job_processes(owner.process.pid)])
    ((process, owner),) = found
    process.suspend()
    return job, process, owner


def await_workers(server, count):
    eventually(lambda: (server.folder / "workers.log").read_text().count("worker ready") == count)


def assert_finished_once(server, job):
    """It succeeded, with one model, and a log that one attempt wrote."""
    job = server.finish(job, patience=120)
    assert job["status"] == "succeeded", job["error"]
    assert models_of(server, job) == [job["model"]]
    log = log_of(server, job)
    assert [row["seconds"] for row in log] == sorted(row["seconds"] for row in log)
    assert (log[0]["iteration"], log[-1]["iteration"]) == (1, job["progress"]["iteration"])
    return job
