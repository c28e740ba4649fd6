import os

import pytest


@pytest.fixture(autouse=True)
def in_scratch_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport():
    """Where everything is meant to be installed, a skip hides a fault."""
    report = yield
    if report.skipped and os.environ.get("KERNTAP_NO_SKIP"):
        report.outcome = "failed"
        report.longrepr = f"skipped under KERNTAP_NO_SKIP: {report.longrepr}"
    return report
