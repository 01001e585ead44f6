"""A built wheel holds all that the service needs: its migrations, templates and assets."""

import subprocess
import sys
import zipfile

from hatchling.builders.wheel import WheelBuilder

from tests.tools import ROOT


def test_the_service_runs_from_a_wheel(start_server, tmp_path, monkeypatch):
    (wheel,) = WheelBuilder(str(ROOT)).build(directory=str(tmp_path), versions=["standard"])
    zipfile.ZipFile(wheel).extractall(installed := tmp_path / "installed")
    monkeypatch.setenv("PYTHONPATH", str(installed))  # which comes before the checkout's editable install
    where = "import kbb, service; print(kbb.__file__, service.__file__)"
    assert subprocess.check_output([sys.executable, "-c", where], cwd=tmp_path, text=True).count(str(installed)) == 2
    assert (installed / "kbb/py.typed").exists()

    server = start_server()
    job = server.run(dataset=server.upload("log.csv", "state,reward,done\nA,1,0\nB,2,1\n")["id"], gamma=0.5)
    assert server.predict(job["model"], [{"state": "A"}])["values"] == [2]
    for page in ("/", f"/models/{job['model']}", "/assets/dashboard.js", "/docs"):
        assert server.http.get(page).status_code == 200
