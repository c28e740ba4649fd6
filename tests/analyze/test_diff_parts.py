"""What `diff` says explains the change in the step."""

import json
import random

import pytest
from harness import kerntap, shared
from made_up import MS, US, Program


def diff(old, new, *options):
    result = json.loads(kerntap("diff", old, new, "--format", "json", *options).stdout)
    parts, step = result["step_parts"], result["step"]
    assert sum(part["old_ns"] for part in parts) == step["old"]
    assert sum(part["new_ns"] for part in parts) == step["new"]
    assert sum(part["change_ns"] for part in parts) == step["new"] - step["old"]
    return result


def names(part, side):
    return [work["name"] for work in part[f"{side}_work"]]


def stepped(path, kernels, wait_ns=0):
    made = Program()
    for _ in range(12):
        start = made.now
        made.host(wait_ns, wait_ns and "load")
        for name, ns in kernels:
            made.launch(name, ns)
        made.sync()
        made.region("step", start, made.now)
    return made.save(path)


@pytest.mark.parametrize(
    ("case", "kind", "old", "new"),
    [
        ("input_pipeline", "idle", "host", ""),
        ("launch_bound", "idle", "launch", ""),
        ("needless_sync", "idle", "synchronisation", ""),
        ("fp32_matmul", "replaced", "gemm_f32f32", "nvjet"),
        ("misaligned_matmul", "replaced", "align1", "nvjet"),
        ("unfused_attention", "replaced", "", "flash"),
        ("unfused_optimizer", "replaced", "elementwise", "FusedAdam"),
        ("unfused_elementwise", "replaced", "elementwise", "triton"),
        ("layout_conversion", "replaced", "batch_norm", "channels_last"),
    ],
)
def test_a_real_fix_is_the_first_part(case, kind, old, new):
    result = diff(*(shared(f"clinic/pairs/{case}{end}.ktap") for end in ("", "-fixed")))
    first = result["step_parts"][0]
    assert result["related"]
    assert (first["kind"], first["change_ns"] < 0) == (kind, True)
    assert old in first["name"]
    assert not new or new in names(first, "new")[0]


def test_attention_is_replaced_by_attention_rather_than_by_a_product():
    old = [("sm80_xmma_gemm_wgmma_nn", 9 * MS), ("fmha_cutlassB_f32_aligned", 7 * MS)]
    new = [("nvjet_tst_NNT", 2 * MS), ("flash_bwd_wgmma", MS), ("nvjet_tst_TNT", MS)]
    same = [(name, MS) for name in ("norm", "softmax", "update", "loss")]
    parts = diff(stepped("old.ktap", same + old), stepped("new.ktap", same + new))["step_parts"]
    (attention,) = [part for part in parts if "flash_bwd" in str(part["new_work"])]
    assert "fmha_cutlassB_f32_aligned" in names(attention, "old")


def test_the_mean_step_leaves_out_a_last_one_that_lacks_its_host_work():
    made = Program()
    for _ in range(10):
        made.host(90 * MS)
        for name in ("first", "second", "third"):
            made.launch(name, 3 * MS)
        made.sync()
    assert diff(made.save(), "made.ktap")["mean_step"]["old"] == pytest.approx(99 * MS, rel=0.01)


def test_real_overlap_is_the_first_line():
    paths = [shared(f"clinic/captures/streams-{how}.ktap") for how in ("serial", "overlapped")]
    result = diff(*paths)
    first = result["step_parts"][0]
    assert (first["kind"], first["name"]) == ("overlap", "copies")
    # Copies and kernels each fill nearly all of the new step, and so does their overlap.
    assert first["change_ns"] == pytest.approx(-3.11 * MS, rel=0.1)
    text = kerntap("diff", *paths).stdout
    assert text.index("In the typical step: overlap -") < text.index("noise       old")


def test_different_real_programs_stay_unrelated():
    paths = [shared(f"clinic/pairs/{case}.ktap") for case in ("input_pipeline", "fp32_matmul")]
    result = json.loads(kerntap("diff", *paths, "--format", "json").stdout)
    assert (result["related"], result["step_parts"]) == (False, [])


@pytest.mark.parametrize("turn", [0, 3])
def test_kernels_are_matched_by_place_wherever_the_step_is_cut(turn):
    def model(first, second):
        return [("embed", 20 * US), *[first, ("norm", 9 * US), second, ("add", 9 * US)] * 3]

    new = model(("quick_b", 100 * US), ("quick_a", 300 * US))
    result = diff(
        stepped("a", model(("up", 2 * MS), ("down", MS))), stepped("b", new[turn:] + new[:turn])
    )
    assert result["related"]
    assert result["shared_percent"] < 25
    assert [
        (part["kind"], names(part, "old"), names(part, "new"), part["change_ns"])
        for part in result["step_parts"][:2]
    ] == [
        ("replaced", ["up"], ["quick_b"], -5700 * US),
        ("replaced", ["down"], ["quick_a"], -2100 * US),
    ]


def test_fused_kernels_are_one_part_and_moved_ones_none():
    chain = [("mask", 3 * MS), ("softmax", 2 * MS), ("drop", MS)]
    old = stepped("a", [("embed", MS), *chain, ("norm", MS), ("left", MS), ("right", MS)])
    new = stepped("b", [("embed", MS), ("fused", MS), ("norm", MS), ("right", MS), ("left", MS)])
    (part,) = [part for part in diff(old, new)["step_parts"] if part["kind"] == "replaced"]
    assert (names(part, "old"), names(part, "new")) == (["mask", "softmax", "drop"], ["fused"])
    assert "mask and 2 more\n" in kerntap("diff", old, new).stdout


@pytest.mark.parametrize("seed", range(5))
def test_the_parts_add_up_with_work_on_several_queues(seed):
    chance = random.Random(seed)
    for path in "ab":
        made = Program().add("meta", name="command", value="train")
        work = [(chance.choice(["x", "y", "z", "ncclAllReduce", None]), q) for q in range(12)]
        for _ in range(10):
            start = made.now
            made.host(chance.randrange(MS))
            for name, queue in work:
                made.free -= chance.randrange(300 * US)
                if name:
                    made.launch(name, chance.randrange(MS), queue=queue)
                else:
                    made.copy(4096, chance.randrange(MS))
            made.sync(extra=MS)
            made.region("step", start, made.now)
        made.save(path)
    parts = diff("a", "b")["step_parts"]
    overlaps = [part for part in parts if part["kind"] == "overlap"]
    assert overlaps
    assert all(part["old_ns"] <= 0 and part["new_ns"] <= 0 for part in overlaps)
    assert all(min(part["old_ns"], part["new_ns"]) >= 0 for part in parts if part not in overlaps)


def test_top_and_section_shape_the_text():
    kernels = [(f"stage{letter}", MS) for letter in "abcdefghijkl"]
    old = stepped("a", kernels)
    new = stepped("b", [(name, 2 * ns) for name, ns in kernels], wait_ns=5 * MS)
    lines = kerntap("diff", old, new, "--section", "steps", "--top", 2).stdout.splitlines()
    assert [line.split()[0] for line in lines[-3:]] == ["+5.00", "+1.00", "+11.0"]
    assert lines[-3].endswith("waiting for host work, mostly load")
    text = kerntap("diff", old, new, "--section", "kernels", "--top", 3).stdout
    assert text.count("\nslower") == text.count(" kernel ") == 3
    assert "idle" not in text
    assert "section" in kerntap("diff", old, new, "--section", "all", status=2).stderr


@pytest.mark.parametrize(
    ("scope", "name", "change_ns"),
    [
        (["--to", "90ms"], "learn", MS),
        (["--from", "250ms"], "judge", -2 * MS),
        (["--marker", "evaluation"], "judge", -2 * MS),
        (["--step", "batch"], "judge", -2 * MS),
    ],
)
def test_a_scope_chooses_what_is_compared(scope, name, change_ns):
    for path, learn_ns, judge_ns in (("a", 2 * MS, 5 * MS), ("b", 3 * MS, 3 * MS)):
        made = Program()
        origin = made.now
        for marker, kernel, ns in (("step", "learn", learn_ns), ("batch", "judge", judge_ns)):
            began = made.now = origin + (300 * MS if marker == "batch" else 0)
            for _ in range(60 if marker == "step" else 12):
                start = made.now
                made.launch(kernel, ns)
                made.sync()
                made.region(marker, start, made.now)
        made.region("evaluation", began, made.now)
        made.save(path)
    first = diff("a", "b", *scope)["step_parts"][0]
    assert (first["name"], first["change_ns"]) == (name, change_ns)
