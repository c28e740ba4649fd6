"""Whether the report's advice comes true: programs with one fault each, and with its fix.

Each runs plain and recorded, faulty and fixed. The captures and timings stay in $CLINIC_CAPTURES,
if that is set.
"""

import itertools
import json
import os
import subprocess
import sys
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from bench.support.measure import BUILD, KERNTAP, ROOT, Command, Table, chosen_parts, run
from bench.support.recording import SCRATCH, figure

CAPTURES = Path(os.environ.get("CLINIC_CAPTURES", SCRATCH.name)).resolve()
STEP = r"(?m)^([\d.]+) ms a step$"


def script(name: str) -> Command:
    return (sys.executable, "-m", f"bench.clinic.{name}")


CASES: dict[str, tuple[Command, str | None]] = {  # the program, and the kind of its fault
    "fp32_matmul": (script("gpt2"), "fp32_matmul"),
    "misaligned_matmul": (script("gpt2"), "misaligned_matmul"),
    "unfused_attention": (script("gpt2"), "unfused_attention"),
    "unfused_optimizer": (script("gpt2"), "unfused_optimizer"),
    "needless_sync": (script("gpt2"), "needless_sync"),
    "launch_bound": (script("llama"), "launch_bound"),  # first, as its weights leave little room
    "unfused_elementwise": (script("llama"), "unfused_elementwise"),
    "layout_conversion": (script("resnet"), "layout_conversion"),
    "input_pipeline": (script("resnet"), "input_pipeline"),
    "vit_attention": (script("small_models"), "unfused_attention"),
    "unet_layout": (script("small_models"), "layout_conversion"),
    "recommender_alignment": (script("small_models"), "misaligned_matmul"),
    "autoencoder_optimizer": (script("small_models"), "unfused_optimizer"),
    "mixer_elementwise": (script("small_models"), "unfused_elementwise"),
    "healthy_perceptron": (script("small_models"), None),
    "jax_precision": (script("jax_network"), "fp32_matmul"),
    "ensemble_spills": ((BUILD / "bench/clinic/clinic-ensemble",), "register_spills"),
}


@dataclass(frozen=True)
class Variant:
    case: str
    fixed: bool
    recorded: bool

    @property
    def capture(self) -> Path:
        return CAPTURES / f"{self.case}{'-fixed' * self.fixed}.ktap"

    def start(self) -> subprocess.Popen[str]:
        recorder = (KERNTAP, "record", "-o", self.capture, "--") if self.recorded else ()
        words = (*recorder, *CASES[self.case][0], self.case, "wait", *["fixed"] * self.fixed)
        return subprocess.Popen(
            [str(word) for word in words],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            text=True,
            cwd=ROOT,
            env=os.environ | {"XLA_PYTHON_CLIENT_PREALLOCATE": "false"},
        )


def outputs_of(cases: list[str]) -> dict[Variant, str]:
    """The programs start side by side, and then have the GPU in turn."""
    variants = [
        Variant(case, fixed, recorded)
        for case in cases
        for fixed in ((False, True) if CASES[case][1] else (False,))
        for recorded in (False, True)
    ]
    programs = {variant: variant.start() for variant in variants}
    outputs = {}
    for variant, program in programs.items():
        assert program.stdout
        outputs[variant] = ""
        while (line := program.stdout.readline()) not in ("ready\n", ""):
            outputs[variant] += line
    for variant, program in programs.items():
        outputs[variant] += program.communicate("\n")[0]
    return outputs


def compare(table: Table, what: str, ns: int | None, true_ms: float, tolerance: float) -> None:
    ms = (ns or 0) / 1e6
    met = abs(ms / true_ms - 1) <= tolerance
    table.add(what, f"{ms:.2f} ms for {true_ms:.2f}", f"within {tolerance:.0%}", met)


def judge_steps(table: Table, variant: Variant, times: dict[Variant, float]) -> dict[str, Any]:
    """Returns the capture's findings, by kind."""
    report = json.loads(run((KERNTAP, "report", variant.capture, "--format", "json")).stdout)
    steps, name = report["steps"] or {}, variant.capture.stem
    typical_ns = steps.get("typical", {}).get("duration_ns")
    compare(table, f"{name}: the typical step", typical_ns, times[variant], 0.05)
    plain_ms = times[Variant(variant.case, variant.fixed, False)]
    compare(table, f"{name}: the untraced step", steps.get("untraced_ns"), plain_ms, 0.07)
    return {finding["kind"]: finding for finding in report["findings"]}


def judge(table: Table, case: str, times: dict[Variant, float]) -> None:
    kind = CASES[case][1]
    found = judge_steps(table, Variant(case, False, True), times)
    if not kind:
        table.add(f"{case}: findings", ", ".join(found) or "none", "none", not found)
        return
    left = judge_steps(table, Variant(case, True, True), times)
    gain_ms = times[Variant(case, False, False)] - times[Variant(case, True, False)]
    saving_ms = (found.get(kind, {}).get("saving_per_step_ns") or 0) / 1e6
    table.add(
        f"{case}: the saving of `{kind}`",
        f"{saving_ms:.2f} ms for a gain of {gain_ms:.2f}",
        "within a factor of 1.5",
        gain_ms / 1.5 <= saving_ms <= gain_ms * 1.5,
    )
    table.add(f"{case}-fixed: findings", ", ".join(left) or "none", f"no {kind}", kind not in left)


def main() -> int:
    cases = chosen_parts(__doc__, list(CASES))
    CAPTURES.mkdir(parents=True, exist_ok=True)
    table = Table("Estimates beside gains")
    with (CAPTURES / "measured.tsv").open("w", buffering=1) as log:
        print("case\tplain_ms\trecorded_ms\tplain_fixed_ms\trecorded_fixed_ms", file=log)
        # Those of one program fit on an 80 GB GPU together.
        for _, of_one_program in itertools.groupby(cases, lambda case: CASES[case][0]):
            group = list(of_one_program)
            outputs = outputs_of(group)
            for case in group:
                try:
                    times = {v: figure(STEP, text) for v, text in outputs.items() if v.case == case}
                    print(case, *times.values(), sep="\t", file=log)
                    judge(table, case, times)
                except RuntimeError as error:
                    print(error, file=sys.stderr)
                    table.add(case, "failed", "runs", False)
    return table.finish()


if __name__ == "__main__":
    sys.exit(main())
