"""The program's own iteration, its levels and kinds, and the parts of a run that options choose."""

import csv
import json
import random

import pytest
from harness import kerntap, shared
from made_up import MS, US, Program, summary

LAYER = [f"{'gemm' if i % 4 == 0 else 'pointwise'}_{i}" for i in range(20)]


def launch(made, names, ns=50 * US):
    for name in names:
        made.launch(name, ns)


def forward(made, layers=8):
    launch(made, ["embed", *LAYER * layers, "head"])


def backward(made, layers=8):
    launch(made, [f"{name}_backward" for name in LAYER * 2] * layers)


def rows(path, sql):
    return json.loads(kerntap("query", path, sql, "--format", "json").stdout)


def levels(path):
    found = rows(path, "SELECT level, name, count(*) AS n FROM steps GROUP BY 1, 2")
    return {(row["level"], row["name"]): row["n"] for row in found}


def shape(steps):
    return steps["count"], steps["typical"]["dispatches"]


def others(steps):
    return [(kind["name"], kind["count"]) for kind in steps["others"]]


def screen(*arguments):
    return " ".join(kerntap("report", *arguments).stdout.split())


def test_every_step_of_the_clinic_is_as_long_as_its_script_timed():
    with shared("clinic/pairs/measured.tsv").open() as file:
        cases = list(csv.DictReader(file, delimiter="\t"))
    assert len(cases) == 9
    for case in cases:
        for ending, column in (("", "recorded_ms"), ("-fixed", "recorded_fixed_ms")):
            steps = summary(shared(f"clinic/pairs/{case['case']}{ending}.ktap"))["steps"]
            expected = pytest.approx(float(case[column]) * MS, rel=0.05)
            assert steps["typical"]["duration_ns"] == expected, case["case"] + ending
            assert steps["source"] == "kernels"
            assert 23 <= steps["count"] <= 25


def test_a_server_has_requests_tokens_and_layers():
    path = shared("clinic/captures/decode.ktap")
    steps = summary(path)["steps"]
    assert steps["typical"]["duration_ns"] == pytest.approx(2.96 * MS, rel=0.01)
    assert steps["others"][0]["typical"]["duration_ns"] == pytest.approx(10.2 * MS, rel=0.05)
    found = levels(path)
    assert (found[1, "cycle"], found[0, "other"], found[0, "step"]) == (5, 5, 5 * 48)
    assert found[-1, "inner"] == pytest.approx(5 * 48 * 16, rel=0.03)


def test_work_queued_before_the_trace_is_in_no_step():
    found = rows(shared("cases/steps_backlog.json"), "SELECT * FROM steps WHERE level = 0")
    assert [(s["end_ns"] - s["start_ns"], s["dispatches"]) for s in found] == [(4 * MS, 4)] * 5


def test_one_marked_step_is_one_step():
    assert shape(summary(shared("cases/steps_one_step.json"))["steps"]) == (1, 14)


def test_the_layers_of_one_pass_are_no_steps():
    made = Program()
    forward(made, layers=24)
    assert made.summary()["steps"] is None
    assert levels("made.ktap") == {(-1, "inner"): 24}
    assert summary(shared("data/other/nsys_h100_2gpu.sqlite"))["steps"] is None


@pytest.mark.parametrize("wait", ["never", "step", "batch", "layer"])
def test_accumulated_batches_make_one_step(wait):
    made = Program()
    for _ in range(8):
        for _ in range(4):
            made.launch("embed", 50 * US)
            for _ in range(6):
                launch(made, LAYER)
                if wait == "layer":
                    made.sync()
            made.launch("nll_loss_forward", 50 * US)
            if wait == "batch":
                made.sync()
        launch(made, ["fused_adam"] * 3)
        if wait == "step":
            made.sync()
    count, dispatches = shape(made.summary()["steps"])
    assert dispatches == 4 * 122 + 3
    assert count in (7, 8)


@pytest.mark.parametrize("optimizer", ["update", "fused_adam"])
@pytest.mark.parametrize("waits", [False, True])
def test_evaluation_is_kept_apart(waits, optimizer):
    made = Program()
    for step in range(1, 34):
        forward(made, 4)
        backward(made, 4)
        made.launch(optimizer, 50 * US)
        for _ in range(2 * (step % 10 == 0)):
            if waits:
                made.sync()
            forward(made, 4)
        if waits:
            made.sync()
    steps = made.summary()["steps"]
    assert steps["typical"]["dispatches"] == 243
    if waits:
        assert (steps["count"], steps["slow_count"], others(steps)) == (33, 0, [("other", 6)])
    else:
        assert 30 <= steps["count"] <= 33


def test_a_wait_every_few_steps_does_not_join_them():
    made = Program()
    for step in range(40):
        forward(made)
        if step % 10 == 9:
            made.sync()
    assert shape(made.summary()["steps"]) == (40, 162)


def test_steps_of_varying_length():
    made, chance = Program(), random.Random(3)
    for _ in range(30):
        launch(made, ["gates", "cell"] * chance.randrange(20, 90))
        launch(made, ["nll_loss_forward", "sgd"])
        made.sync()
    steps = made.summary()["steps"]
    assert 28 <= steps["count"] <= 30
    assert others(steps) == []


def test_kernels_that_vary_with_the_input_make_no_other_kind():
    made, chance = Program(), random.Random(4)
    for _ in range(40):
        tile = chance.randrange(12)
        launch(made, ["embed", *[f"gemm_{tile}", "norm", "gelu"] * 12, "head"])
        made.sync()
    steps = made.summary()["steps"]
    assert (shape(steps), others(steps)) == ((40, 38), [])


def test_a_second_stream_does_not_disturb_steps():
    made, chance = Program(), random.Random(5)
    for _ in range(20):
        start = made.now
        forward(made)
        for at in (chance.randrange(8 * MS) for _ in range(5)):
            span = {"start_ns": start + at, "end_ns": start + at + 100 * US}
            made.add("kernels", name="ncclDevKernel_AllReduce", pid=7, device=0, queue=2, **span)
        made.sync()
    assert shape(made.summary()["steps"]) == (20, 167)


def served():
    """Three requests, each of a prefill and six tokens, with markers at every level."""
    made = Program()
    for request in range(3):
        began = made.now
        for token in range(7):
            start = made.now
            made.launch("embed", 10 * US)
            for layer in range(4):
                opened = made.now
                launch(made, ["gemv", "attend"] if token else ["gemm", "flash"], MS // (token or 1))
                made.region(f"layer {layer}", opened, made.now)
                made.region("cub::DeviceScan", opened, made.now)
            made.launch("argmax", 10 * US)
            made.sync()
            made.region(f"decode bs={token}" if token else "prefill", start, made.now)
        made.region(f"request {request}", began, made.now)
    return made.save()


def test_markers_give_levels_and_kinds():
    steps = summary(served())["steps"]
    assert (steps["name"], shape(steps)) == ("decode bs=N", (18, 10))
    assert others(steps) == [("prefill", 3)]
    assert levels("made.ktap")[1, "request"] == 3


def test_kinds_of_marked_step_differ_in_more_than_numbers():
    made = Program()
    for number in range(12):
        start = made.now
        made.launch("work", MS)
        made.sync()
        name = f"step[DECODE bs={number}]" if number % 4 else f"step[EXTEND bs=1 toks={number}]"
        made.region(name, start, made.now)
    steps = made.summary()["steps"]
    assert (steps["name"], steps["count"]) == ("step[DECODE bs=N]", 9)
    assert others(steps) == [("step[EXTEND bs=N toks=N]", 3)]


def test_vllms_markers_are_steps_whatever_their_sizes():
    made = Program()
    for number in range(12):
        start = made.now
        for _ in range(8):
            made.launch("attention", MS)
            made.launch("experts", MS)
        made.sync()
        made.region(f"execute_9_context_1(sq{number}sk{number})_generation_0(0)", start, made.now)
    assert shape(made.summary()["steps"]) == (12, 16)


def test_a_last_marker_that_opens_after_the_work_is_no_step():
    made = Program()
    for number, kernels in enumerate([5, 0]):
        start = made.now
        made.host(50 * US)
        for _ in range(kernels):
            made.launch("work", MS)
        made.sync()
        made.region(f"ProfilerStep#{number}", start, made.now)
    assert shape(made.summary()["steps"]) == (1, 5)


def test_a_wait_behind_work_from_before_the_trace_is_not_the_steps():
    made = Program()
    start = made.now
    made.free = start + 100 * MS
    for _ in range(5):
        made.launch("work", MS)
    made.sync()
    made.region("step", start, made.now)
    assert made.summary()["steps"]["typical"]["duration_ns"] < 6 * MS


def test_the_user_chooses_the_step():
    assert shape(summary(served(), "--step", "^request")["steps"]) == (3, 70)
    assert summary("made.ktap", "--step", "layer 2")["steps"]["count"] == 21
    assert "no marker" in kerntap("report", "made.ktap", "--step", "absent", status=1).stderr
    assert "regular expression" in kerntap("report", "made.ktap", "--step", "(", status=2).stderr


def trained():
    """A long start-up, then ten steps whose backward pass is launched by another thread."""
    made = Program()
    made.add("meta", name="start_ns", value=made.now)
    for activity, ns in (("importing", 300 * MS), ("compiling", 200 * MS)):
        span = {"start_ns": made.now, "end_ns": made.now + ns}
        made.add("python_stacks", pid=7, tid=7, readings=9, activity=activity, **span)
        made.host(ns)
    made.launch("initialise", 100 * MS)
    made.sync()
    for _ in range(10):
        start = made.now
        made.copy(1 << 20, MS)
        made.copy(8, 5 * US, kind="host_to_host")
        launch(made, ["mm"] * 2, MS)
        made.region("forward", start, made.now)
        middle = made.now
        made.launch("mm_backward", 6 * MS)
        made.rows[-2][1]["tid"] = 8
        made.region("backward", middle, made.now)
        made.sync()
        made.region("step", start, made.now)
    return made.save()


def test_the_report_is_about_the_steady_steps():
    report = summary(trained())
    kernels = {k["name"]: (k["total_ns"], k["per_step_ns"]) for k in report["kernels"]}
    assert kernels == {
        "initialise": (100 * MS, 0),
        "mm": (20 * MS, 2 * MS),
        "mm_backward": (60 * MS, 6 * MS),
    }
    markers = {marker["name"]: marker["per_step_ns"] for marker in report["markers"]}
    assert markers == {"step": 8 * MS, "backward": 6 * MS, "forward": 2 * MS}
    typical = report["steps"]["typical"]
    assert (typical["kernel_ns"], typical["busy_ns"]) == (8 * MS, 9 * MS)
    assert report["devices"][0]["copies"] == 10
    text = screen("made.ktap")
    assert "busy 89% of the steady steps, only copying 11%" in text
    assert "600 ms before the steady steps, in part: importing 300 ms, compiling 200 ms" in text
    assert "initialise" not in text
    assert "initialise" in screen("made.ktap", "--all")


def test_the_time_before_the_first_call_is_a_cause_of_the_start_up():
    made = Program()
    made.add("meta", name="start_ns", value=made.now)
    made.host(900 * MS)
    for _ in range(10):
        launch(made, ["mm", "add"], MS)
        made.sync()
    made.save()
    assert "in part: reaching the first recorded call 900 ms" in screen("made.ktap")


def marked(kernel_ns_and_step_ns):
    made = Program()
    for kernel_ns, step_ns in kernel_ns_and_step_ns:
        start = made.now
        made.launch("work", kernel_ns)
        made.sync()
        made.host(start + step_ns - made.now)
        made.region("step", start, made.now)
    return made


def test_a_step_whose_kernel_was_preempted_is_not_the_typical_one():
    steps = [((15 if i == 10 else 5) * MS, 20 * MS + i * 10 * US) for i in range(21)]
    assert marked(steps).summary()["steps"]["typical"]["kernel_ns"] == 5 * MS


def test_a_call_that_outlasts_the_steps_counts_only_within_them():
    made = marked([(5 * MS, 6 * MS)] * 10)
    made.now -= MS // 2
    made.sync(extra=900 * MS)
    (wait,) = [call for call in made.summary()["calls"] if "Synchronize" in call["name"]]
    assert wait["per_step_ns"] < 6 * MS


def test_launches_without_any_kernel_are_a_loss():
    made = Program()
    for _ in range(20):
        made.call("cudaLaunchKernel", 4 * US)
    assert [loss["kind"] for loss in made.summary()["losses"]] == ["kernels"]


def test_a_marker_scopes_the_work_that_it_launched_whenever_that_ran():
    report = summary(trained(), "--marker", "^backward$")
    assert [(k["name"], k["count"]) for k in report["kernels"]] == [("mm_backward", 10)]
    assert report["steps"]["typical"]["duration_ns"] == pytest.approx(6 * MS, rel=0.001)
    assert report["devices"][0]["idle_ns"] < 50 * US
    assert report["program"]["scope"] == "--marker ^backward$"
    assert "no marker" in kerntap("report", "made.ktap", "--marker", "absent", status=1).stderr


def test_a_range_of_time_has_only_its_whole_steps():
    report = summary(trained(), "--from", "613ms", "--to", "650ms")
    assert report["program"]["duration_ns"] == 37 * MS
    assert shape(report["steps"]) == (3, 3)
    assert {k["name"] for k in report["kernels"]} == {"mm", "mm_backward"}
    assert "leaves nothing" in kerntap("report", "made.ktap", "--from", "9s", status=1).stderr
    kerntap("report", "made.ktap", "--from", "2", "--to", "1", status=2)


def test_diff_takes_a_scope():
    both = trained(), "made.ktap"
    text = kerntap("diff", *both, "--marker", "forward", "--all").stdout
    assert "mm" in text
    assert "mm_backward" not in text


def test_top_and_section_choose_what_is_printed():
    path = shared("clinic/pairs/fp32_matmul.ktap")
    lines = kerntap("report", path, "--section", "kernels", "--top", 20).stdout.splitlines()
    assert len(lines) == 23
    assert "more" in lines[-1]
    text = screen(path, "--section", "steps", "--section", "calls")
    assert text.startswith("Step 93.0 ms")
    assert "cudaLaunchKernel" in text
    assert "gemm" not in text
    assert "nothing for" in kerntap("report", path, "--section", "stalls").stderr
    assert "kernels" in kerntap("report", path, "--section", "kernel5", status=2).stderr


def test_a_false_end_does_not_set_the_length_of_the_run():
    assert summary(shared("cases/overlong_kernel.json"))["program"]["duration_ns"] == 320 * US


def test_an_upload_for_the_next_step_does_not_begin_it():
    path = shared("clinic/captures/streams-overlapped.ktap")
    found = rows(path, "SELECT dispatches FROM steps WHERE level = 0")
    assert [step["dispatches"] for step in found] == [2] * 60
    assert summary(path)["steps"]["typical"]["duration_ns"] == pytest.approx(3.11 * MS, rel=0.05)


def test_a_scope_says_what_it_could_not_place():
    path = shared("clinic/captures/train-counted.ktap")
    assert "no times" in kerntap("report", path, "--marker", "step", status=1).stderr
    made = Program().add("kernels", name="untimed", pid=7, device=0)
    launch(made, "ab", MS)
    assert "dispatches (1): they have no times" in screen(made.save(), "--from", "1us")


def test_a_scope_keeps_the_counters_of_its_own_dispatches():
    report = summary(shared("clinic/captures/tune-basic.ktap"), "--marker", "mm 128x256")
    assert [(row["label"], row["launches"]) for row in report["counters"]] == [("mm", 10)]


@pytest.mark.parametrize(
    ("last", "has_steps"), [("bfloat16_copy_kernel_cuda", False), ("gemm", True)]
)
def test_building_a_model_is_no_step(last, has_steps):
    made = Program()
    for _ in range(12):
        made.call("cudaMalloc", 900 * US)
        made.launch("at::native::distribution_elementwise_grid_stride_kernel<float>", 50 * US)
        made.launch(last, 50 * US)
        made.sync()
    made.launch("first_forward", 50 * US)
    assert bool(made.summary()["steps"]) == has_steps


def test_the_wait_at_start_up_is_that_of_one_device():
    made = Program()

    def launch_everywhere(name):
        for device in range(4):
            made.call("cudaLaunchKernel", made.CALL)
            span = {"start_ns": made.now, "end_ns": made.now + 1 * MS, "name": name, "queue": 1}
            made.add("kernels", pid=7, device=device, correlation_id=made.correlation, **span)
        made.call("cudaDeviceSynchronize", 1 * MS)

    launch_everywhere("fill")
    made.host(100 * MS, "load")
    launch_everywhere("convert")
    for _ in range(10):
        start = made.now
        launch_everywhere("work")
        made.region("step", start, made.now)
    text = " ".join(kerntap("report", made.save()).stdout.split())
    assert "the device waited for load 100 ms" in text


@pytest.mark.parametrize("count", [0, 5])
def test_xlas_autotuning_is_no_step(count):
    made = Program()
    checks = ["stream_executor::gpu::RedzoneAllocatorKernelImpl(unsigned char*)"] * 2
    for _ in range(40):
        launch(made, [*checks, "gemm_fusion_dot", "reduce_split", *checks])
        made.sync()
    for _ in range(count):
        launch(made, ["gemm_fusion_dot", "loop_tanh_fusion", "loop_add_fusion"])
        made.sync()
    steps = made.summary()["steps"]
    assert (steps and shape(steps)) == ((count and (count, 3)) or None)


@pytest.mark.parametrize("rare_ms", [0, 600])
def test_the_screen_tells_the_typical_step_from_the_mean(rare_ms):
    made = Program()
    for step in range(31):
        launch(made, ["cutlass_80_simt_sgemm_128x128_8x4_nn_align1"] * 2, 5 * MS)
        made.launch("last", 10 * US + (step == 20) * rare_ms * MS, blocks=1)
        made.sync()
    text = screen(made.save())
    if not rare_ms:
        assert "10.0 ms a step" in text and "typical" not in text and "means" not in text
        return
    assert "The mean is 30.0 ms, and figures per step are means too." in text
    assert "10.0 ms in the typical step" in text and "ms of the typical step (" in text
    assert "ms a step" not in text


def test_numbered_markers_name_the_hosts_work_as_one():
    made = Program()
    for step in range(20):
        start = made.now
        made.host(1 * MS, f"load batch {step}", "marker")
        made.launch("first", 10 * US)
        made.host(3 * MS)
        made.launch("second", 10 * US)
        made.sync()
        made.region(f"ProfilerStep#{step}", start, made.now)
    assert [work["name"] for work in made.summary()["host_work"]] == ["ProfilerStep", "load batch"]
    text = screen("made.ktap")
    assert "waiting in load batch 9" in text and "a step in work that markers" in text
    assert "waiting in ProfilerStep" not in text
