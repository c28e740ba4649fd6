"""Passes, times and graphs under --pmc, on a double whose counters read a kernel's blocks."""

from functools import reduce

import pytest
from harness import kerntap, program, rows, scalar

pytestmark = pytest.mark.unsanitized("CUPTI uses RTLD_DEEPBIND, which ASan refuses")

CAPTURE = "kerntap.ktap"
BLOCKS = "sm__ctas_launched.sum"
PATCHING = "smsp__sass_thread_inst_executed_op_ffma_pred_on.sum"
THREE_PASSES = ("--pmc", BLOCKS, "--pmc", "sm__warps_launched.sum", "--pmc", PATCHING)
COUNTED = """select k.name, value, end_ns - start_ns, graph_id from kernels k
             left join counters c using (pid, dispatch_id) order by start_ns"""
HOST_NODE, SEMAPHORE_NODE, MEMORY_NODE, STREAM_MEMORY_NODE = 3, 9, 10, 12


def record(script, *options, ran=None, **variables):
    """Checks that exactly those kernels `ran`, in order. Returns the number of batches."""
    double = program("tests/doubles/cuda/counting/libcuda.so.1")
    env = {
        "KERNTAP_CUPTI": str(double),
        "LD_LIBRARY_PATH": str(double.parent),
        "DOUBLE_CHIP": "GH100",
    }
    command = [program("tests/doubles/cuda/counting/counting-script"), *script.split()]
    options = options or ("--pmc", BLOCKS)
    output = kerntap("record", "-q", *options, "--", *command, env=env | variables).stdout
    assert not ran or f"result {reduce(lambda a, b: (a * 31 + b) % 2**32, ran)}\n" in output
    return output.count("batch")


def losses():
    return rows(CAPTURE, "select count, reason from losses where kind != 'clock_repair'")


def test_counted_kernels_are_timed_without_being_traced():
    record("launch 5 launch 6")
    assert rows(CAPTURE, COUNTED) == [("kernel", 5, 5, None), ("kernel", 6, 6, None)]
    inside = """select count(*) from kernels k, processes p
                where k.start_ns between p.start_ns and p.end_ns"""
    assert scalar(CAPTURE, inside) == 2
    assert rows(CAPTURE, "select distinct registers, counted, repaired from kernels") == [
        (32, 1, None)
    ]
    assert losses() == []


def test_cupti_12_is_given_a_range_for_each_launch():
    """Kernels outside graphs are traced for their times, and a launch of no blocks fails."""
    script = "launch 5 launch 0 launch 6 node 7 node 8 graph 1"
    record(script, ran=[5, 6, 7, 8], DOUBLE_CUDA_12="1")
    assert sorted(row[1:3] for row in rows(CAPTURE, COUNTED)) == [
        (5.5, 0),
        (6.5, 0),
        (7, None),
        (8, None),
    ]
    assert [(count, "cannot be timed" in reason) for count, reason in losses()] == [(2, True)]


def test_a_variant_launched_once_for_each_pass_gets_them_all():
    record("".join(f"launch {blocks} " * 3 for blocks in (10, 20, 30, 40)), *THREE_PASSES)
    sql = """select global_x, count(distinct c.name), count(distinct dispatch_id), count(end_ns)
             from kernels join counters c using (pid, dispatch_id) where value > 0 group by 1"""
    assert rows(CAPTURE, sql) == [(blocks, 3, 3, 3) for blocks in (10, 20, 30, 40)]
    assert scalar(CAPTURE, "select count(*) from kernels") == 12


def test_shapes_that_never_return_do_not_end_every_batch():
    assert record("".join(f"launch {n} launch {n} " for n in range(1, 2000)), *THREE_PASSES) < 350


def test_a_graph_is_counted_node_by_node():
    record(
        "launch 9 node 1 node 2 node 3 graph 1 update 4 graph 1 launch 8",
        ran=[9, 1, 2, 3, 4, 2, 3, 8],
    )
    graphs = [None, *[7] * 6, None]
    expected = [
        ("kernel", n, n, graph) for n, graph in zip([9, 1, 2, 3, 4, 2, 3, 8], graphs, strict=True)
    ]
    assert rows(CAPTURE, COUNTED) == expected
    assert scalar(CAPTURE, "select count(distinct correlation_id) from kernels") == 4
    assert losses() == []


def test_filters_apply_to_a_graph_s_nodes():
    script = "name a node 1 name b node 2 graph 2"
    record(
        script, "--pmc", BLOCKS, "--kernel-include", "b", "--kernel-launches", "2", ran=[1, 2] * 2
    )
    assert [row[:2] for row in rows(CAPTURE, COUNTED)] == [
        ("a", None),
        ("b", None),
        ("a", None),
        ("b", 2),
    ]


@pytest.mark.parametrize(
    ("script", "ran", "cause"),
    [
        (f"node 1 node-of-type {MEMORY_NODE} node 2 graph 1", [1, 2], "allocates or frees"),
        ("node 1 node 99 graph 1", [1, 99], "cannot be launched by itself"),
        ("node 1 node 2 graph 0 update-otherwise 5 graph 1", [5, 2], "cannot be followed"),
    ],
)
def test_a_graph_that_cannot_be_taken_apart_is_counted_whole(script, ran, cause):
    record(f"launch 3 {script} launch 4", ran=[3, *ran, 4])
    whole = ("whole_graph_7", sum(ran), sum(ran), 7)
    assert rows(CAPTURE, COUNTED) == [("kernel", 3, 3, None), whole, ("kernel", 4, 4, None)]
    ((count, reason),) = losses()
    assert count == 1 and cause in reason


def test_a_graph_runs_once_with_a_driver_that_ignores_the_exchange():
    record("node 1 node 2 graph 2", ran=[1, 2] * 2, DOUBLE_COPIES_PARAMETERS="1")
    assert [row[:2] for row in rows(CAPTURE, COUNTED)] == [("kernel", None)] * 2 + [
        ("whole_graph_7", 3)
    ]


@pytest.mark.parametrize("kind", [HOST_NODE, SEMAPHORE_NODE, STREAM_MEMORY_NODE])
def test_a_graph_that_may_wait_for_the_host_is_only_traced(kind):
    assert record(f"node 1 node-of-type {kind} node 2 graph 1", ran=[1, 2]) == 0
    assert rows(CAPTURE, "select count(*), count(counted) from kernels") == [(2, 0)]
    assert "wait for the host" in losses()[0][1]


def test_a_graph_with_a_collective_is_only_traced():
    assert record("node 1 name ncclDevKernel_AllReduce node 2 graph 1", ran=[1, 2]) == 0
    assert rows(CAPTURE, "select count(*), count(counted) from kernels") == [(2, 0)]
    assert "collective" in losses()[0][1]
