"""Names, sets and formulas, against the CUPTI wheels that scripts/prepare installs."""

import json
import os
import re
import sys

import pytest
from harness import ROOT, kerntap, program

pytestmark = pytest.mark.unsanitized("CUPTI uses RTLD_DEEPBIND, which ASan refuses")

CHIPS = [
    *["TU102", "TU104", "TU106", "TU116", "TU117"],
    *["GA100", "GA102", "GA103", "GA104", "GA106", "GA107", "GA10B", "GH100"],
    *["AD102", "AD103", "AD104", "AD106", "AD107", "GB100", "GB102", "GB110", "GB10B"],
    *["GB202", "GB203", "GB205", "GB206", "GB207", "GB20B"],
]
DEFINITIONS = (ROOT / "src/counters/formulas.def").read_text()
OF_THE_CPU = {"cache_hit_rate", "ipc", "busy_threads"}
FORMULAS = set(re.findall(r"^FORMULA\((\w+)", DEFINITIONS, re.MULTILINE)) - OF_THE_CPU
SETS = {"basic", "memory", "compute", "roofline"}
OF_DEVICE_MEMORY = {"memory_bytes", "bandwidth", "bandwidth_share", "arithmetic_intensity"}


def wheel(version):
    folder = ROOT / ".venv/cupti" / version
    if not folder.exists():
        pytest.skip(f"scripts/prepare has not installed CUPTI {version}")
    return folder


def library(version):
    return next(wheel(version).glob("nvidia/*/lib/libcupti.so.*"))


def counters(version, chip, *arguments, **options):
    env = {"KERNTAP_CUPTI": str(library(version))}
    return kerntap("counters", "--chip", chip, *arguments, env=env, **options)


def column(name, *arguments):
    return {row[name] for row in json.loads(counters(*arguments, "--format", "json").stdout)}


@pytest.mark.parametrize(
    ("version", "chip"),
    [("12.6.80", "GH100"), ("12.6.80", "GA100"), ("12.8.90", "GB100"), ("12.8.90", "GB202")]
    + [("13.0.85", chip) for chip in CHIPS],
)
def test_every_set_and_formula_can_be_counted(version, chip):
    pattern = (
        f"^({'|'.join(SETS | FORMULAS)})$|^sm__ops_path_tensor_src_|op_f(fma|add|mul)2?_pred_on"
    )
    names = column("name", version, chip, pattern)
    lacking = OF_DEVICE_MEMORY if chip.endswith("B") else set()  # these use the host's memory
    if chip.startswith("TU"):
        lacking = {"tensor_fp16_flops"}
    assert (SETS | FORMULAS) - names == lacking

    # Whatever the chip calls its floating-point types, `flops` must add all of them up.
    types = {
        name
        for name in names
        if re.match(r"sm__ops_path_tensor_src_[bt]?f|smsp__sass_thread_inst_executed_op_f", name)
        and not re.search("sparsity|realtime|src_fp16.sum", name)
    }
    assert len(types) >= 3
    assert types <= column("counter", version, chip, "--pmc", "flops")


def test_the_list_of_chips_is_whole():
    known = re.findall(r"\b[A-Z]{2}\d\d\w\b", counters("13.0.85", "none", status=1).stderr)
    assert {chip for chip in known if not chip.startswith("GV")} == set(CHIPS)


@pytest.mark.parametrize("version", ["12.6.80", "12.8.90", "13.0.85"])
def test_a_name_without_a_part_gets_its_usual_one(version):
    names = "dram__bytes_read,l1tex__t_sector_hit_rate,sm__throughput"
    assert column("counter", version, "GH100", "--pmc", names) == {
        "dram__bytes_read.sum",
        "l1tex__t_sector_hit_rate.ratio",
        "sm__throughput.avg.pct_of_peak_sustained_elapsed",
    }
    counters(version, "GH100", "--pmc", "dram__bytes_read.ratio", status=2)


@pytest.mark.parametrize("version", ["13.2.86", "13.5.76"])
def test_a_release_that_needs_a_driver_says_so(version):
    result = counters(version, "GH100", "--pmc", "basic", status=None)
    if os.path.exists("/dev/nvidiactl"):
        assert "counters in" in result.stdout
    else:
        assert result.returncode == 1
        assert "without an NVIDIA driver" in result.stderr


def test_another_release_s_nvperf_is_never_used(tmp_path):
    alone = tmp_path / "libcupti.so.12"
    alone.write_bytes(library("12.8.90").read_bytes())
    other = library("13.0.85").parent
    env = {"KERNTAP_CUPTI": str(alone), "LD_LIBRARY_PATH": str(other)}
    listing = ("counters", "--chip", "GH100")
    assert "none beside it" in kerntap(*listing, env=env, status=1).stderr
    env = {"KERNTAP_CUPTI": str(library("12.8.90")), "LD_PRELOAD": f"{other}/libnvperf_host.so"}
    assert "another libnvperf_host.so" in kerntap(*listing, env=env, status=1).stderr


def test_the_command_plans_with_the_program_s_own_pair():
    driver = program("tests/doubles/cuda/libcuda.so.1").parent
    env = {"PYTHONPATH": str(wheel("12.8.90")), "LD_LIBRARY_PATH": str(driver)}
    maps = "import os; print(open(f'/proc/{os.getppid()}/maps').read())"
    command = ["record", "--pmc", "basic", "--", sys.executable, "-c", maps]
    loaded = kerntap(*command, env=env | {"DOUBLE_CHIP": "GH100"}).stdout
    assert {os.path.realpath(path) for path in re.findall(r"/.*libnvperf_host.*", loaded)} == {
        os.path.realpath(library("12.8.90").with_name("libnvperf_host.so"))
    }


def test_doctor_names_the_cupti_that_a_program_would_get():
    driver = program("tests/doubles/cuda/libcuda.so.1").parent
    env = {"PYTHONPATH": str(wheel("12.8.90")), "LD_LIBRARY_PATH": str(driver)}
    env["DOUBLE_CHIP"] = "GH100"
    said = kerntap("doctor", "--", sys.executable, "train.py", env=env, status=None).stdout
    assert f"gets the CUDA back end with {library('12.8.90')}" in said
    native = program("examples/demo/heat")
    said = kerntap("doctor", "--", "env", native, env=env, status=None).stdout
    assert "gets the OpenCL back end" in said
    assert "it has CUDA" not in said


@pytest.mark.parametrize("chip", ["GA102", "AD102", "GH100", "GB100", "GB202"])
def test_one_launch_is_enough_for_a_verdict(chip):
    assert " in 1 pass\n" in counters("13.0.85", chip, "--pmc", "basic").stdout
