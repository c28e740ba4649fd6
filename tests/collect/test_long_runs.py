"""--continuous, --keep, snapshots and --prometheus, on OpenCL and the double of ROCm."""

import json
import os
import shutil
import socket
import subprocess
import sys
import urllib.error
import urllib.parse
import urllib.request
from contextlib import contextmanager, suppress
from pathlib import Path

import pytest
import rocm_double
from format_reader import read_segments, read_table
from harness import KERNTAP, kerntap, program, rows, run, scalar
from made_up import summary
from recording import CAPTURE, live, wait_until

KERNELS_A_STEP = 10
WINDOWS = "SELECT count(*) FROM periods WHERE what = 'tracing' AND pid IS NOT NULL"
DIRECT = urllib.request.build_opener(urllib.request.ProxyHandler({}))


def steps_program(settings):
    return [program("tests/collect/steady_steps"), 600, *settings.split()]


@contextmanager
def stepping(settings, *options, **variables):
    """Records steps until the block ends. Then the process's `steps` is how many it made."""
    words = map(str, [KERNTAP, "record", "-q", *options, "--", *steps_program(settings)])
    with subprocess.Popen(
        list(words), stdout=subprocess.PIPE, text=True, env=os.environ | variables
    ) as process:
        try:
            yield process
        finally:
            Path("stop").touch()
            process.steps = int(process.communicate(timeout=60)[0])
    assert process.returncode == 0


def holds(sql, capture=CAPTURE):
    return Path(capture).exists() and scalar(capture, sql)


def test_every_step_is_timed_and_windows_hold_whole_ones():
    with stepping("rest_us=5000", "--continuous") as process:
        wait_until(lambda: holds(f"SELECT ({WINDOWS}) >= 2"))
    timed, launches, traced = rows(
        CAPTURE,
        "SELECT sum(steps), sum(launches), sum(steps * (traced NOT NULL)) FROM step_times",
    )[0]
    assert (timed, launches) == (process.steps - 1, KERNELS_A_STEP * timed)
    assert 8 <= traced < timed
    assert dict(rows(CAPTURE, "SELECT name, count(*) FROM kernels GROUP BY 1")) == {
        "embed": traced,
        "attend": 4 * traced,
        "project": 4 * traced,
        "sample": traced,
    }
    outside = """SELECT count(*) FROM calls c WHERE NOT EXISTS (SELECT 1 FROM periods p
        WHERE what = 'tracing' AND p.pid = c.pid AND c.start_ns BETWEEN p.start_ns AND p.end_ns)"""
    assert scalar(CAPTURE, outside) == 0
    assert scalar(CAPTURE, "SELECT count(*) FROM periods WHERE what = 'sampling'") == 1

    windows = summary(CAPTURE)["continuous"]
    assert (windows["steps"], windows["traced_steps"]) == (timed, traced)
    assert windows["scaled"]["dispatches"] == launches
    text = " ".join(kerntap("report", CAPTURE).stdout.split())
    assert f"{traced} were traced" in text
    assert "Scaled up from them" in text
    assert "Paused" not in text


@pytest.mark.parametrize("new_last_kernel", [0, 1])
def test_slower_steps_start_a_window(new_last_kernel):
    slower = f"at_ms=2500 stall_us=60000 check={new_last_kernel}"
    with stepping(f"rest_us=5000 {slower}", "--continuous"):
        slow = "SELECT count(*) FROM step_times WHERE traced = 'slowdown' AND median_ns > 60e6"
        wait_until(lambda: holds(slow))
        # On a busy machine that window may have opened earlier, and a level needs untraced rows.
        untraced = "SELECT count(*) > 3 FROM step_times WHERE traced IS NULL AND median_ns > 60e6"
        wait_until(lambda: holds(untraced))
    changes = summary(CAPTURE)["changes"]
    assert any(change["before_ns"] < 60e6 < change["after_ns"] for change in changes)
    assert scalar(CAPTURE, "SELECT max(kind) FROM step_times") == 1


def test_no_window_opens_during_a_pause():
    options = "--continuous", "--start-paused"
    with stepping("rest_us=5000", *options):
        wait_until(lambda: holds("SELECT count(*) FROM devices"))
        kerntap("control", CAPTURE, "snapshot", "-o", "paused.ktap")
        kerntap("control", CAPTURE, "resume")
        wait_until(lambda: holds(WINDOWS))
    assert rows("paused.ktap", "SELECT 1 FROM kernels UNION SELECT 1 FROM step_times") == []
    assert rows(CAPTURE, "SELECT 1 FROM step_times WHERE traced = 'always'") == []


def test_ranks_with_their_own_recorders_trace_the_same_steps():
    def rank(number, settings):
        place = {"RANK": str(number), "WORLD_SIZE": "2"}
        return stepping(f"rest_us=35000 {settings}", "--continuous", "-o", "r%r.ktap", **place)

    def traced_steps(capture):
        """By the program's own numbers."""
        sql = """SELECT DISTINCT r.name FROM regions r JOIN calls c
            ON c.start_ns BETWEEN r.start_ns AND r.end_ns AND c.name = 'clEnqueueTask'"""
        return {int(name.split()[1]) for (name,) in rows(capture, sql)}

    enough = "SELECT sum(steps) > 88 FROM step_times"
    with rank(0, "layers=2"), rank(1, "layers=5"):
        wait_until(lambda: holds(enough, "r0.ktap") and holds(enough, "r1.ktap"))
    first, second = traced_steps("r0.ktap"), traced_steps("r1.ktap")
    assert first & second >= set(range(71, 75))
    scheduled = {start + step for start in (17, 37, 55, 71, 91, 99, 159) for step in range(4)}
    assert all(step % 16 < 4 for step in (first | second) - scheduled)


def test_rocm_is_traced_in_windows():
    step = ["run 1", "run 1", "call HIP_RUNTIME_API hipDeviceSynchronize", "sleep 10"]
    rocm_double.record([*rocm_double.ONE_GPU, *step * 150], "--continuous")
    windows = summary("run.ktap")["continuous"]
    assert windows["steps"] >= 148
    assert 4 <= windows["traced_steps"] < 100
    assert scalar("run.ktap", "SELECT count(*) FROM kernels") == 2 * windows["traced_steps"]


def test_a_size_bounds_the_file_and_totals_stay_exact():
    steps = 3000
    program = steps_program(f"work=1 rest_us=1000 steps={steps}")
    kerntap("record", "-q", "--keep", "100kB", "--", *program)
    assert "were dropped" in kerntap("check", CAPTURE).stdout
    assert Path(CAPTURE).stat().st_size <= 100_000
    segments = read_segments(CAPTURE)
    left = len(read_table(segments, "kernels", "name"))
    dropped = read_table(segments, "dropped", "source", "count")
    gone = sum(count for source, count in dropped if source == "kernels")
    assert 0 < left == steps * KERNELS_A_STEP - gone
    markers = scalar(CAPTURE, "SELECT count(*) FROM regions")
    assert dict(dropped)["regions"] + markers == steps

    whole = summary(CAPTURE)["dropped"]["whole_run"]
    assert whole["steps"] == steps - 1
    counts = {kernel["name"]: kernel["count"] / steps for kernel in whole["kernels"]}
    assert counts == {"embed": 1, "attend": 4, "project": 4, "sample": 1}
    assert f"with {gone:,} dispatches" in " ".join(kerntap("report", CAPTURE).stdout.split())


def test_a_time_keeps_at_least_that_much():
    with stepping("rest_us=20000", "--keep", "1s") as process:
        wait_until(lambda: holds("SELECT count(*) FROM dropped WHERE name = 'embed'"))
    report = summary(CAPTURE)
    assert report["program"]["duration_ns"] >= 1e9
    assert report["dropped"]["whole_run"]["dispatches"] == process.steps * KERNELS_A_STEP


def test_a_snapshot_is_whole_and_the_recording_goes_on():
    with live("-q") as recording:
        recording.run(7)
        wait_until(lambda: holds("SELECT count(*) = 7 FROM kernels"))
        kerntap("control", CAPTURE, "snapshot", "-o", "now.ktap")
        recording.run(5)
        recording.finish()
    assert kerntap("check", "now.ktap").stdout.endswith("whole\n")
    assert rows("now.ktap", "SELECT count(*) FROM kernels") == [(7,)]
    assert rows("now.ktap", "SELECT ending FROM processes") == [("still running",)]
    assert rows(CAPTURE, "SELECT count(*) FROM kernels") == [(12,)]
    late = kerntap("control", CAPTURE, "snapshot", "-o", "late.ktap", status=1)
    assert "nothing on this machine is recording" in late.stderr


def test_a_snapshot_never_replaces_a_capture_that_is_being_recorded():
    with live("-q") as first, live("-q", "-o", "other.ktap") as second:
        first.run(1)
        second.run(3)
        for words in (["other.ktap"], ["other.ktap", "--force"], [CAPTURE], [CAPTURE, "--force"]):
            refused = kerntap("control", CAPTURE, "snapshot", "-o", *words, status=1)
            assert "is being written by another recording" in refused.stderr
            assert "--force" not in refused.stderr
        first.finish()
        second.finish()
    assert rows("other.ktap", "SELECT count(*) FROM kernels") == [(3,)]


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ("--keep 100", "with its unit"),
        ("--keep 5kB", "at least"),
        ("--keep=-1h", "at least"),
        ("--keep nanGB", "with its unit"),
        ("--prometheus 70000", "takes a port"),
        ("--prometheus :9464", "takes a port"),
        ("--continuous --no-trace", "cannot be combined"),
    ],
)
def test_bad_options_start_nothing(options, words):
    assert words in kerntap("record", *options.split(), "--", "touch", "ran", status=2).stderr
    assert os.listdir() == []


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as server:
        return server.getsockname()[1]


def test_a_port_in_use_starts_nothing():
    with socket.create_server(("127.0.0.1", 0)) as server:
        port = server.getsockname()[1]
        result = kerntap("record", "--prometheus", port, "--", "touch", "ran", status=1)
    assert f"cannot listen on 127.0.0.1:{port}" in result.stderr
    assert os.listdir() == []


@contextmanager
def prometheus(target_port):
    """Starts a server that scrapes that port, and gives a function that queries it."""
    job = {"job_name": "kerntap", "static_configs": [{"targets": [f"127.0.0.1:{target_port}"]}]}
    config = {"global": {"scrape_interval": "200ms"}, "scrape_configs": [job]}
    Path("prometheus.yml").write_text(json.dumps(config))
    address = f"127.0.0.1:{free_port()}"

    def ask(query):
        url = f"http://{address}/api/v1/query?{urllib.parse.urlencode({'query': query})}"
        with suppress(urllib.error.URLError), DIRECT.open(url) as answer:
            found = json.load(answer)["data"]["result"]
            return [(series["metric"], float(series["value"][1])) for series in found]
        return []

    options = "--config.file=prometheus.yml", "--storage.tsdb.path=data"
    command = ["prometheus", *options, f"--web.listen-address={address}"]
    with subprocess.Popen(command, stderr=subprocess.DEVNULL) as server:
        try:
            yield ask
        finally:
            server.kill()


@pytest.mark.skipif(not shutil.which("prometheus"), reason="needs Prometheus")
def test_prometheus_scrapes_the_present_figures():
    port = free_port()
    with stepping("rest_us=20000", "--continuous", "--prometheus", port), prometheus(port) as ask:
        wait_until(lambda: len(ask("kerntap_kernel_time_ratio")) == 4)
        kernels = {labels["kernel"] for labels, _ in ask("kerntap_kernel_time_ratio")}
        assert kernels == {"embed", "attend", "project", "sample"}
        assert ask("sum(kerntap_kernel_time_ratio)")[0][1] == pytest.approx(1)
        assert 0.02 <= ask("kerntap_step_seconds")[0][1] < 1
        assert 0 < ask("kerntap_device_busy_ratio")[0][1] < 1
        assert ask("kerntap_process_resident_bytes")[0][1] > 10e6
        assert ask("sum(kerntap_windows_total)")[0][1] >= 1
        with DIRECT.open(f"http://127.0.0.1:{port}/metrics") as answer:
            run("promtool", "check", "metrics", input=answer.read().decode())
        loopback = f"{int.from_bytes(socket.inet_aton('127.0.0.1'), sys.byteorder):08X}"
        assert f"{loopback}:{port:04X} 00000000:0000 0A" in Path("/proc/net/tcp").read_text()
