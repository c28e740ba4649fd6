"""`record --inside`: lines and stalls, and the turns that they take with the monitors."""

import sys

import pytest
from harness import ROOT, kerntap, program, rows, scalar

CAPTURE = "kerntap.ktap"
CASES = "tests/gpu/turn_cases"


def sampled():
    return {name for (name,) in rows(CAPTURE, "select kernel from kernel_samples")}


def hottest_lines():
    hottest = """select kernel, text, reason, max(samples) from (
        select kernel, file, line, reason, sum(count) samples from kernel_samples
        group by 1, 2, 3, 4) left join (select distinct * from source_lines) using (file, line)
        group by 1"""
    return {name.partition("(")[0]: (text, why) for name, text, why, _ in rows(CAPTURE, hottest)}


def test_known_kernels_stall_where_and_why_they_should():
    kerntap("record", "--inside=lines", "--", program("bench/inside/ten_kernels"), 3)
    assert rows(CAPTURE, "select reason from losses where kind != 'clock_repair'") == []
    assert scalar(CAPTURE, "select count(*) from kernel_samples where instruction is null") == 0
    found = hottest_lines()
    assert len(found) == 10
    assert found["triad"] == ("\tto[i] = a * 3 + b;", "long_scoreboard")
    assert found["uneven"] == ("\tto[place()] = x + shared;", "barrier")


def test_triton_has_its_lines_in_a_graph_that_pytorch_makes_late():
    kerntap("record", "--inside", "--", sys.executable, ROOT / "tests/gpu/programs/late_graph.py")
    found = hottest_lines()
    assert found["waves"][0].strip() == "values = tl.sin(values)"
    assert found["doubled"][1] == "long_scoreboard"
    assert scalar(CAPTURE, "select sum(count) from kernel_samples where kernel = 'waves'") > 1000


@pytest.mark.parametrize("case", ["late", "graph", "reset"])
def test_a_kernel_that_comes_after_the_first_turn_is_sampled(case):
    kerntap("record", "--inside", "--", program(CASES), case, 3)
    assert "void work<1>(float*)" in sampled()
    assert scalar(CAPTURE, "select count(*) from metrics where source like '%.pm'") > 1000


@pytest.mark.parametrize("case", ["threads", "resident"])
def test_turns_block_neither_threads_nor_a_resident_kernel(case):
    kerntap("record", "--inside", "--", program(CASES), case, 1.5)
    assert "void work<0>(float*)" in sampled()


def test_while_another_tool_holds_the_hardware_the_trace_is_whole():
    inner = ["env", "-i", program("bin/kerntap"), "record", "--inside=lines", "--"]
    command = [*inner, program("bench/inside/ten_kernels"), 3]
    result = kerntap("record", "-o", "holder.ktap", "--no-trace", "--gpu-metrics", "--", *command)
    assert "another profiler holds the GPU's counters" in result.stderr
    assert scalar(CAPTURE, "select count(*) from kernels") == 30
