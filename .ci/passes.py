"""A pytest plugin for CI: it gives each of the two passes its tests, and lets none skip for want of a tool."""

import os

import pytest

# What a machine may rightly lack: data that is not the project's, and a privilege. The other pass tests backups.
ALLOWED_SKIPS = ("outside data is absent", "needs a mount namespace", "Backups are of SQLite")
ON_BOTH_DATABASES = ("tests/service/", "tests/jobs/")


def belongs_in_this_pass(item):
    needs_services = not {"postgres", "s3"}.isdisjoint(item.fixturenames)
    if "KBB_TEST_DATABASE_URL" in os.environ:
        return needs_services or item.nodeid.startswith(ON_BOTH_DATABASES)
    return not needs_services


def pytest_collection_modifyitems(config, items):
    config.hook.pytest_deselected(items=[item for item in items if not belongs_in_this_pass(item)])
    items[:] = filter(belongs_in_this_pass, items)


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport():
    report = yield
    if report.skipped and not hasattr(report, "wasxfail"):
        reason = report.longrepr[2]
        if not any(allowed in reason for allowed in ALLOWED_SKIPS):
            report.outcome, report.longrepr = "failed", f"CI must run this test. {reason}"
    return report
