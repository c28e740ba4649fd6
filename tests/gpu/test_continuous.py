"""Windows on a real driver: CUPTI comes and goes, and the step clock does without it."""

import json
import sys
from pathlib import Path

import pytest
from harness import ROOT, kerntap, program, rows, scalar
from made_up import summary

CAPTURE = "kerntap.ktap"
LAUNCHED = "(pid, correlation_id) IN (SELECT pid, correlation_id FROM calls)"


@pytest.mark.parametrize("case", ["eager", "graph", "train"])
def test_every_step_is_timed_and_every_window_has_its_launches(case):
    workload = sys.executable, "-m", "bench.continuous.workload", case, "small"
    options = "--continuous", "-o", (capture := Path.cwd() / CAPTURE)
    result = kerntap("record", *options, "--", *workload, input="\n10\n", cwd=ROOT)
    print(result.stderr)
    steps = json.loads(result.stdout.splitlines()[-1])["steps"]
    windows = summary(capture)["continuous"]
    assert 0.95 * steps <= windows["steps"] <= 1.05 * steps + 10
    assert windows["windows"] >= 2
    assert windows["traced_steps"] < steps / 2
    assert scalar(capture, f"SELECT avg({LAUNCHED}) FROM kernels") > 0.99
    assert rows(capture, "SELECT reason FROM losses WHERE kind != 'clock_repair'") == []


@pytest.mark.parametrize("how", ["steady", "rare", "ahead", "threads", "copies"])
def test_programs_with_graphs_are_unharmed(how):
    kerntap("record", "--continuous", "--", program("tests/gpu/graph_steps"), how, 6)
    assert scalar(CAPTURE, "SELECT count(*) FROM kernels WHERE graph_id NOT NULL") > 0
    assert rows(CAPTURE, "SELECT reason FROM losses WHERE kind != 'clock_repair'") == []
