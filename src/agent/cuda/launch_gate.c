/*
 * Holds the program's launches back while CUPTI comes or goes, so that the device can be idle then,
 * as CUPTI's header asks.
 *
 * Running work may itself wait for a launch that is held, so a thread goes on after a while, and
 * whoever closed the gate learns of that. A graph's capture passes as a whole.
 */
#include "agent/core/step_clock.h"
#include "agent/cuda/callbacks.h"
#include "base/clock.h"

#define LONGEST_HOLD_NS (5 * KT_SECOND)
#define LONGEST_CAPTURE_NS (500 * KT_MS)

enum position { OPEN, CLOSED, CALLING /* closed, and a held thread is to finalize CUPTI */ };

static _Atomic uint32_t gate;
static _Atomic int passing, captures; /* the first includes the second */

static void wait_at_gate(void)
{
	int saved_errno = errno;
	int64_t entered_ns = kt_now_ns(), until_ns = entered_ns + LONGEST_HOLD_NS;
	for (uint32_t now; (now = gate) != OPEN;) {
		if (kt_now_ns() > until_ns && atomic_compare_exchange_strong(&gate, &now, OPEN))
			break;
		if (now == CALLING)
			kt_cuda.cuCtxGetDevice(&(CUdevice){ 0 });
		kt_futex_wait(&gate, now, 10 * KT_MS);
	}
	kt_step_clock_add_hold(entered_ns);
	errno = saved_errno;
}

void kt_launch_gate_enter(void)
{
	for (passing++; gate != OPEN && !captures; passing++) {
		passing--;
		wait_at_gate();
	}
}

void kt_launch_gate_leave(void)
{
	passing--;
}

void kt_launch_gate_note_capture(bool begins)
{
	if (begins) {
		passing++;
		captures++;
	} else if (captures) {
		captures--;
		passing--;
	}
}

bool kt_launch_gate_capturing(void)
{
	return captures;
}

bool kt_launch_gate_close(void)
{
	gate = CLOSED;
	for (int64_t began_ns = kt_now_ns();
	     passing && kt_now_ns() - began_ns < (captures ? LONGEST_CAPTURE_NS : LONGEST_HOLD_NS);)
		kt_futex_wait(&gate, CLOSED, 100 * KT_US);
	if (!passing && gate == CLOSED)
		return true;
	kt_launch_gate_open();
	return false;
}

bool kt_launch_gate_lock(void)
{
	bool held = atomic_compare_exchange_strong(&gate, &(uint32_t){ CLOSED }, CALLING);
	kt_futex_wake(&gate);
	return held;
}

bool kt_launch_gate_is_locked(void)
{
	return gate == CALLING;
}

void kt_launch_gate_open(void)
{
	gate = OPEN;
	kt_futex_wake(&gate);
}
