#include "collect/probes/long_run/windows.h"

#include <math.h>
#include <string.h>

#include "base/clock.h"
#include "base/hash.h"

#define WINDOW_NS (100 * KT_MS)
#define STEPLESS_AFTER_NS (2500 * KT_MS) /* by when steps would have been found */
#define LEAST_SPACING_NS KT_SECOND
#define STEADY_SPACING_NS (10 * KT_SECOND)
#define SETTLING_NS (500 * KT_MS) /* leaving CUPTI holds up a step after the window */
#define LONGEST_SWITCH_NS (5 * KT_SECOND)
#define HELD_AT_FIRST_NS KT_SECOND
#define UNSCHEDULED_EVERY_NS (60 * KT_SECOND)

enum {
	LEAST_STEPS = 4,
	MOST_DISPATCHES = 8192,	    /* of a window with more than the least steps */
	DISPATCHES_PER_SECOND = 40, /* in the long run, which makes about 300 MB a week */
	MOST_DELAY_STEPS = 256,
	HELD_PERMILLE = 4,
	UNSCHEDULED_AT_ONCE = 8,
	SLOW_ROWS = 3, /* in a row make a slowdown */
	LEAST_SLOWDOWN_PERCENT = 8,
	OUTLIER_TIMES = 3,
	LEAST_PERMILLE = 970, /* a traced step that seems faster than this is of other work */
	FREE_PERMILLE = 1015, /* where tracing costs less, an idle CUPTI costs under 0.5% */
	MOST_CYCLES = KT_MOST_CUPTI_CYCLES - 4, /* which leaves a few for attaching again */
	RESERVED_CYCLES = 8,			/* for slowdowns */
};

const char *const kt_window_reasons[KT_WINDOW_REASONS] = { "schedule", "outlier", "slowdown" };

void kt_windows_restart(struct kt_windows *windows)
{
	windows->row_count = windows->ratio_count = 0;
	windows->due_soon = true;
}

void kt_windows_switch(struct kt_windows *windows, bool open, int64_t time_ns)
{
	windows->open = open;
	windows->planned = windows->due_soon = false;
	windows->counts[windows->reason] += open;
	if (open && windows->reason != KT_WINDOW_SCHEDULE)
		windows->credit_ns = KT_MAX(windows->credit_ns, time_ns) + UNSCHEDULED_EVERY_NS;
	if (open)
		windows->dispatches = windows->steps = 0;
	*(open ? &windows->opened_ns : &windows->closed_ns) = time_ns;
}

/* The usual step before the latest `skipped` rows, and how far rows stray from it; 0 if too few. */
static int64_t baseline_of(const struct kt_windows *windows, int64_t skipped, int64_t *spread_ns)
{
	int64_t values[KT_RECENT_ROWS];
	size_t count = 0;
	for (int64_t row = KT_MAX(windows->row_count - KT_RECENT_ROWS, 0);
	     row < windows->row_count - skipped; row++)
		values[count++] = windows->medians_ns[row % KT_RECENT_ROWS];
	if (count < SLOW_ROWS)
		return 0;
	int64_t usual_ns = kt_median_of(values, count);
	for (size_t i = 0; i < count; i++)
		values[i] = llabs(values[i] - usual_ns);
	*spread_ns = kt_median_of(values, count);
	return usual_ns;
}

int64_t kt_windows_observe(struct kt_windows *windows, const struct kt_step_time *row)
{
	int64_t spread_ns = 0, traced = row->traced != KT_NULL;
	windows->steps += traced ? row->steps : 0;
	if (!traced)
		windows->medians_ns[windows->row_count++ % KT_RECENT_ROWS] = row->median_ns;
	int64_t usual_ns = baseline_of(windows, traced ? 0 : SLOW_ROWS, &spread_ns);
	if (usual_ns <= 0)
		return 0;
	if (traced) {
		int64_t permille =
			(int64_t)fmin(1000.0 * (double)row->median_ns / (double)usual_ns, 1e6);
		if (permille >= LEAST_PERMILLE)
			windows->permilles[windows->ratio_count++ % KT_RECENT_WINDOWS] = permille;
		return 0;
	}
	/* Outliers that keep coming, as a server's idle moments do, get a window ever less often.
	 */
	if (row->longest_ns / OUTLIER_TIMES > usual_ns && row->longest_ns > WINDOW_NS / 10 &&
	    row->start_ns > windows->closed_ns + SETTLING_NS &&
	    row->end_ns - windows->outlier_ns > (row->end_ns - windows->began_ns) / 2) {
		windows->outlier_ns = row->end_ns;
		windows->wanted = KT_MAX(windows->wanted, KT_WINDOW_OUTLIER);
	}
	int64_t latest[SLOW_ROWS];
	for (int64_t i = 0; i < SLOW_ROWS; i++) {
		latest[i] = windows->medians_ns[(windows->row_count - 1 - i) % KT_RECENT_ROWS];
		if (latest[i] - usual_ns <=
		    KT_MAX(usual_ns / 100 * LEAST_SLOWDOWN_PERCENT, 4 * spread_ns))
			return 0;
	}
	memcpy(windows->medians_ns, latest, sizeof latest);
	windows->row_count = SLOW_ROWS;
	windows->wanted = KT_WINDOW_SLOWDOWN;
	return usual_ns;
}

static int64_t power_above(double value)
{
	return INT64_C(1) << (int)ceil(log2(KT_CLAMP(value, 1, 0x1p60)));
}

static bool takes_cycle(const struct kt_windows *windows,
			const struct kt_wire_step_control *control)
{
	int64_t permilles[KT_RECENT_WINDOWS];
	size_t count = (size_t)KT_MIN(windows->ratio_count, KT_RECENT_WINDOWS);
	memcpy(permilles, windows->permilles, sizeof permilles);
	return control->cycle_count &&
	       (control->has_graphs || count < 3 || kt_median_of(permilles, count) > FREE_PERMILLE);
}

/* The schedule takes half of what each doubling adds. The ceiling is reached after seven weeks. */
static int64_t cycles_left(const struct kt_windows *windows,
			   const struct kt_wire_step_control *control, int64_t now_ns)
{
	double doublings = log2(fmax((double)(now_ns - windows->began_ns) / (4 * KT_SECOND), 1));
	int64_t allowed = windows->earlier_cycles + 16 + (int64_t)(4 * doublings);
	return KT_MIN(allowed, KT_MAX(MOST_CYCLES, windows->earlier_cycles + 1)) -
	       (control->cycle_count - 1);
}

/* How far apart scheduled windows lie, in units of which `passed` have gone by. */
static int64_t spacing_of(const struct kt_windows *windows, double passed, double unit_ns,
			  double window_ns, bool cycles)
{
	double least_ns = fmax(LEAST_SPACING_NS, 8 * window_ns);
	double steady_ns = fmax(fmax(STEADY_SPACING_NS, 100 * window_ns),
				(double)windows->dispatches * KT_SECOND / DISPATCHES_PER_SECOND);
	int64_t spacing = KT_MAX(power_above(passed + 1) / 4, power_above(least_ns / unit_ns));
	return cycles ? spacing : KT_MIN(spacing, power_above(steady_ns / unit_ns));
}

struct plan {
	int64_t from_boundary, from_ns, most_ns, steps;
};

static int64_t next_on_wall_clock(int64_t now_ns, int64_t every_ns)
{
	return now_ns + every_ns - kt_clock_ns(CLOCK_REALTIME) % every_ns;
}

/*
 * Work that comes back every 2^n steps would otherwise be in all windows or in none. It depends on
 * the step's number alone, so ranks agree, and it is less than any spacing.
 */
static int64_t delay_after(int64_t number)
{
	return (int64_t)(kt_hash_mix(0, kt_hash_mix(0, (uint64_t)number)) >> 32) %
	       KT_CLAMP(power_above((double)number + 1) / 8, 1, MOST_DELAY_STEPS);
}

static struct plan make_plan(const struct kt_windows *windows, struct kt_step_position at,
			     bool in_job, bool cycles, int64_t now_ns)
{
	struct plan plan = { 0, 0, WINDOW_NS, INT32_MAX };
	double window_ns = WINDOW_NS;
	if (at.step_ns) {
		double dispatches = fmax((double)at.launches,
					 (double)windows->dispatches /
						 fmax((double)windows->steps, LEAST_STEPS));
		plan.steps = power_above(fmin((double)WINDOW_NS / (double)at.step_ns,
					      MOST_DISPATCHES / fmax(dispatches, 1)));
		plan.steps = KT_MAX(plan.steps, LEAST_STEPS);
		window_ns = (double)plan.steps * (double)at.step_ns;
		plan.most_ns = (int64_t)KT_CLAMP(8 * window_ns, KT_SECOND, 0x1p60);
	}
	bool at_once = windows->reason != KT_WINDOW_SCHEDULE || (at.step_ns && windows->due_soon);
	if (at_once && !in_job)
		return plan;
	if (!at.step_ns && !windows->closed_ns) {
		plan.from_ns = windows->began_ns + STEPLESS_AFTER_NS;
	} else if (at.step_ns && at.shared) {
		int64_t spacing = at_once ? 4 * plan.steps
					  : spacing_of(windows, (double)at.number,
						       (double)at.step_ns, window_ns, cycles);
		/* Far enough ahead that every rank has heard of it in time. */
		int64_t soonest = at.number + 1 + (at_once ? 2 * plan.steps : 0);
		int64_t number = (soonest + spacing - 1) / spacing * spacing;
		if (!at_once) {
			int64_t earlier = number - spacing + delay_after(number - spacing);
			number = earlier >= soonest ? earlier : number + delay_after(number);
		}
		plan.from_boundary = at.boundary + number - at.number;
	} else {
		double seconds = (double)(now_ns - windows->began_ns) / KT_SECOND;
		int64_t spacing =
			at_once ? 1 : spacing_of(windows, seconds, KT_SECOND, window_ns, cycles);
		plan.from_ns = next_on_wall_clock(now_ns, KT_MIN(spacing, INT32_MAX) * KT_SECOND);
	}
	return plan;
}

/* On a GPU that other processes keep busy, CUPTI takes seconds to come or go. */
static bool can_afford(const struct kt_windows *windows, bool is_slowdown, int64_t now_ns)
{
	int64_t allowed_ns = HELD_AT_FIRST_NS + (now_ns - windows->began_ns) / 1000 * HELD_PERMILLE;
	return windows->held_ns - windows->first_held_ns <= (is_slowdown ? 2 : 1) * allowed_ns;
}

/* Takes up the wish for an unscheduled window, if the budgets allow it. */
static enum kt_status grant(struct kt_windows *windows, struct kt_peer *process, int64_t cycles,
			    int64_t now_ns, struct kt_error *err)
{
	enum kt_window_reason wanted = windows->wanted;
	windows->wanted = KT_WINDOW_SCHEDULE;
	if (wanted <= (windows->planned ? windows->reason : KT_WINDOW_SCHEDULE))
		return KT_OK;
	bool is_slowdown = wanted == KT_WINDOW_SLOWDOWN;
	int64_t credit = UNSCHEDULED_AT_ONCE - (windows->credit_ns - now_ns) / UNSCHEDULED_EVERY_NS;
	if (credit > (is_slowdown ? 0 : UNSCHEDULED_AT_ONCE / 2) &&
	    cycles > (is_slowdown ? 0 : RESERVED_CYCLES) &&
	    can_afford(windows, is_slowdown, now_ns)) {
		windows->reason = wanted;
		windows->planned = false;
		return KT_OK;
	}
	return kt_writer_loss(
		process->writer, process->pid, "windows", is_slowdown,
		"steps got slower, but were not traced then, since the budget of windows was spent",
		err);
}

enum kt_status kt_windows_plan(struct kt_windows *windows, struct kt_session *session,
			       struct kt_peer *process, struct kt_step_position at,
			       struct kt_error *err)
{
	struct kt_wire_step_control *control = &process->page->steps;
	int64_t now_ns = kt_now_ns();
	if (control->steps)
		windows->waiting_ns = now_ns;
	/* A plan that the process has taken up shows in its records soon, unless they were dropped.
	 */
	if (now_ns - windows->waiting_ns > LONGEST_SWITCH_NS)
		windows->planned = false;
	if (session->state != KT_STATE_RECORDING)
		windows->planned = windows->open = false; /* steering has called it off */
	if (session->state != KT_STATE_RECORDING || windows->open ||
	    (windows->planned && !control->steps))
		return KT_OK;
	/* The kernels of a window reach the capture a little after it. */
	if (windows->wanted == KT_WINDOW_SCHEDULE && !windows->due_soon &&
	    now_ns - windows->closed_ns < SETTLING_NS)
		return KT_OK;
	if (!windows->opened_ns)
		windows->earlier_cycles = KT_MAX(control->cycle_count, 1) - 1;
	bool cycles = takes_cycle(windows, control);
	int64_t left = cycles ? cycles_left(windows, control, now_ns) : INT64_MAX;
	control->leaves = cycles;
	if (!windows->planned)
		windows->reason = KT_WINDOW_SCHEDULE;
	KT_TRY(grant(windows, process, left, now_ns, err));
	bool is_routine =
		windows->reason == KT_WINDOW_SCHEDULE && !(at.step_ns && windows->due_soon);
	if (windows->planned || !can_afford(windows, !is_routine, now_ns))
		return KT_OK;
	if (left <= 0)
		return control->cycle_count <= MOST_CYCLES
			       ? KT_OK
			       : kt_writer_loss(
					 process->writer, process->pid, "windows", KT_NULL,
					 "each one leaks GPU memory inside CUPTI, and no more fit in 64 MB; step times go on",
					 err);
	struct plan plan = make_plan(windows, at, process->facts.world_size > 1, cycles, now_ns);
	control->steps = 0;
	control->from_boundary = plan.from_boundary;
	control->from_ns = plan.from_ns;
	control->most_ns = plan.most_ns;
	control->steps = plan.steps;
	windows->planned = true;
	windows->waiting_ns = now_ns;
	return KT_OK;
}
