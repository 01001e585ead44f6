"""A pytest plugin for CI: it gives each pass its tests, shares them out, and lets none skip for want of a tool."""

import os

import pytest

# What a machine may rightly lack: data that is not the project's, and a privilege. The other pass tests backups.
ALLOWED_SKIPS = ("outside data is absent", "needs a mount namespace", "Backups are of SQLite")
ON_BOTH_DATABASES = ("tests/service/", "tests/jobs/")
ON_BACKENDS = {"server", "api", "capped", "start_server", "backends"}  # without these, both passes would run the same
QUICK = ("tests/data/", "tests/mdp/", "tests/tables/")


def belongs_in_this_pass(item):
    needs_services = not {"postgres", "s3"}.isdisjoint(item.fixturenames)
    if "KBB_TEST_DATABASE_URL" in os.environ:
        uses_backends = not ON_BACKENDS.isdisjoint(item.fixturenames)
        return needs_services or (uses_backends and item.nodeid.startswith(ON_BOTH_DATABASES))
    return not needs_services


@pytest.hookimpl(tryfirst=True)  # before xdist reads the groups
def pytest_collection_modifyitems(config, items):
    """One process runs all files that use the shared server, so that only one is started and kept.

    Slow files go first and quick ones last, so that both processes end together.
    """
    config.hook.pytest_deselected(items=[item for item in items if not belongs_in_this_pass(item)])
    items[:] = filter(belongs_in_this_pass, items)
    if not config.pluginmanager.has_plugin("xdist"):
        return
    served = {item.path for item in items if "server" in item.fixturenames}
    starting = {item.path for item in items if {"start_server", "api"} & set(item.fixturenames)}
    for item in items:
        item.add_marker(pytest.mark.xdist_group("server" if item.path in served else item.nodeid.partition("::")[0]))
    items.sort(key=lambda item: (item.path not in served, item.path not in starting, item.nodeid.startswith(QUICK)))


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport():
    report = yield
    if report.skipped and not hasattr(report, "wasxfail"):
        reason = report.longrepr[2]
        if not any(allowed in reason for allowed in ALLOWED_SKIPS):
            report.outcome, report.longrepr = "failed", f"CI must run this test. {reason}"
    return report
