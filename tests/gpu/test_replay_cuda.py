import subprocess
import sys

import pytest
from harness import ROOT, kerntap, program, rows, run, scalar
from test_replay import CAPTURE, COUNTED, OUTCOMES, SharedCases

THREADS = "sm__threads_launched.sum"
# These do not fit into one of the hardware's passes.
MANY = f"{THREADS} lts__t_sectors_op_read.sum lts__t_sectors_op_write.sum lts__t_requests.sum "
MANY += "lts__t_sectors_lookup_hit.sum lts__t_sectors_lookup_miss.sum lts__t_sectors.sum"
# The hardware counts whole warps.
WRONG_THREADS = f"""select count(*) from counters join counted using (pid, dispatch_id)
    where name = '{THREADS}' and value not in (global_size, (global_size + 31) / 32 * 32)"""


class TestCuda(SharedCases):
    cases = "tests/gpu/replay_cases"
    counters = ("--pmc", THREADS)
    passes = 2
    names = 1

    @pytest.mark.parametrize(
        ("case", "count"),
        [
            ("allocators", 5),
            ("cooperative", 3),
            ("pinned_copied", 2),
            ("misnamed_copy", 2),
            ("failed_free", 2),
        ],
    )
    def test_replays_here(self, case, count):
        self.assert_replayed(case, count)

    def test_snapshots_spill_only_what_the_device_cannot_hold(self):
        assert self.assert_replayed("in_place", 4)["spilled_bytes"] == 0
        row = self.assert_replayed("in_place", 4, "--replay-device-memory", 2)
        assert row["spilled_bytes"] == pytest.approx(15 << 18, abs=1 << 18)

    def test_variables_change_once(self):
        self.assert_replayed("variables", 3)

    @pytest.mark.parametrize(
        ("case", "reason", "dispatches"),
        [
            ("graph", "graph was launched", 2),
            ("pinned_written", "pinned host memory changed", 3),
            ("pinned_reset", "pinned host memory changed", 3),
            ("managed", "managed memory", 3),
            ("managed_pool", "managed memory", 3),
            ("copied_rows", "a call cannot be replayed", 2),
            ("rdma", "another process or API", 2),
            ("collective", "collective", 3),
            ("shared_with_process", "another process", 2),
        ],
    )
    def test_declines_here(self, case, reason, dispatches):
        self.assert_declined(case, reason, dispatches)

    @pytest.mark.parametrize("mode", ["--range-replay", "--passes replay"])
    def test_the_devices_heap_is_written_once(self, mode):
        command = program("tests/gpu/replay_heap")
        assert kerntap("record", *self.counters, *mode.split(), "--", command).stdout == "1\n"
        ((status, reason),) = rows(CAPTURE, "select distinct status, reason from replays")
        assert status == "declined"
        assert "device's heap" in reason

    def start(self, case):
        command = (program(self.cases), case)
        return subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE)

    def test_borrowed_memory_is_written_once(self):
        with self.start("lender") as lender:
            assert lender.stdout.readline() == b"ready\n"
            (row,) = self.record("borrower", "--range-replay", "--replay-shared-device")
            assert lender.communicate()[0] == b"right\n"
        assert row["status"] == "declined"
        assert "shared with another process" in row["reason"]

    def test_variables_of_modules_that_come_and_go(self):
        self.record("reloaded", "--range-replay")
        assert rows(CAPTURE, OUTCOMES) == [("replayed", 3)] * 4 + [("replayed", 2)]

    def test_other_processes_on_the_gpu(self):
        # Two, since one goes unnoticed where the driver numbers processes otherwise.
        with self.start("bystander") as first, self.start("bystander") as second:
            assert first.stdout.readline() == second.stdout.readline() == b"ready\n"
            self.assert_declined("in_place", "another process was using", 4)
            self.assert_replayed("in_place", 4, "--replay-shared-device")
            for process in (first, second):
                process.communicate()

    def test_a_kernel_that_reads_the_clock_diverges(self):
        self.record("clock", "--range-replay")
        assert rows(CAPTURE, OUTCOMES) == [("diverged", 3)]

    def test_graphs_race_with_replays(self):
        assert "diverged" not in {
            r["status"] for r in self.record("racing_graphs", "--range-replay")
        }

    def test_another_contexts_work_is_waited_for(self):
        self.record("busy_context", "--range-replay", "--replay-shared-device")
        assert rows(CAPTURE, OUTCOMES) == [("replayed", 2)] * 2

    def test_a_device_is_reset(self):
        self.record("reset", "--range-replay")
        assert rows(CAPTURE, OUTCOMES) == [("replayed", 2)] * 2

    def test_values_belong_to_their_dispatches_through_many_passes(self):
        (row,) = self.record("arguments", "--range-replay", "--pmc", MANY)
        assert (row["status"], row["passes"] > 3) == ("replayed", True)
        assert scalar(CAPTURE, "select count(value) from counters") == 67 * len(MANY.split())
        assert scalar(CAPTURE, WRONG_THREADS) == 0

    def test_filters_do_not_cut_a_whole_range_short(self):
        self.record("in_place", "--range-replay", "--whole-range", "--kernel-include", "count_bins")
        assert scalar(CAPTURE, "select value from counters") == 4 << 17

    def test_a_range_is_longer_than_the_meters_batch(self):
        self.assert_replayed("long", 1100)

    def test_a_whole_nvtx_range_keeps_its_concurrency(self):
        durations = {}
        for options in [(), ("--whole-range",)]:
            self.record(
                "overlap", "--replay-marker", "overlap", "--pmc", "gpu__time_duration.sum", *options
            )
            durations[options] = scalar(
                CAPTURE, "select sum(value) from counters where name like 'gpu__time%'"
            )
        apart, together = durations.values()
        assert 0.45 < together / apart < 0.75


@pytest.mark.parametrize(
    ("options", "settings"),
    [
        (("--passes", "replay"), {}),
        (("--replay-marker", "^step$"), {"PYTORCH_CUDA_ALLOC_CONF": "expandable_segments:True"}),
    ],
)
def test_training_gives_the_same_loss_and_weights(options, settings):
    command = (sys.executable, ROOT / "tests/gpu/programs/train_steps.py")
    plain = run(*command, env=settings)
    replayed = kerntap("record", "--pmc", THREADS, *options, "--", *command, env=settings)
    print(replayed.stderr, rows(CAPTURE, "select name, status, reason, dispatches from replays"))
    assert replayed.stdout == plain.stdout
    assert {status for status, _ in rows(CAPTURE, OUTCOMES)} == {"replayed"}
    assert scalar(CAPTURE, COUNTED) == scalar(CAPTURE, "select sum(dispatches) from replays") > 50
    assert scalar(CAPTURE, WRONG_THREADS) == 0
