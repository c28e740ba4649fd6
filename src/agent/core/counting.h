/*
 * Counting, written once for every back end: which dispatches are counted, in which pass, in which
 * batch, and how their values reach the ring. A back end brings only a meter.
 */
#pragma once

#include "agent/core/thread.h"
#include "base/map.h"
#include "counters/plan.h"
#include "wire/counters.h"

/* For agent.c, once the options are known. */
void kt_counting_start(void);

/* The plan for a catalog's back end, or NULL if there is none. Call it once, at start-up; the plan
 * lasts for ever. Under --passes rerun it holds only this run's pass. */
const struct kt_pmc_plan *kt_counting_plan(const char *backend);
enum kt_passes kt_counting_mode(void);

struct kt_dispatch {
	const char *name;
	int64_t dispatch_id, device, global[3], block[3];
	uint64_t code;	    /* tells apart kernels of one name, where the back end can */
	bool metered;	    /* the meter must run for it, even if it is not wanted */
	int64_t launch;	    /* set by kt_counting_select */
	uint64_t variant;   /* the same: a hash of its name, launch shape and code */
	bool wanted;	    /* the same */
	bool is_collective; /* the same */
	size_t turn;	    /* the same: counts up with each wanted launch of its variant */
};

enum { KT_MOST_VARIANTS = 1 << 16 }; /* that are remembered at once */

/* Call it for every launch, on the launching thread. It numbers the launch, applies the filters,
 * and points `name` at a copy that lasts. Returns `wanted`. */
bool kt_counting_select(struct kt_dispatch *dispatch);

/* Writes one value for each counter of the plan, NaN where there is none. */
void kt_counting_write(const struct kt_pmc_plan *plan, const struct kt_dispatch *dispatch,
		       const double *values);

struct kt_instance_value {
	const char *name;
	int32_t instance; /* as in struct kt_wire_value */
	double value;
};
/* The same for a back end that reads each hardware instance. */
void kt_counting_write_instances(const struct kt_dispatch *dispatch,
				 const struct kt_instance_value *values, size_t count);

/* Reads one device's counters for the dispatches launched between `begin` and `end`. */
struct kt_meter_ops {
	size_t most_batch; /* 1 where starting and stopping is cheap */
	/* `round` counts from 0; a round after the first must launch the same dispatches again. */
	enum kt_status (*begin)(void *meter, size_t pass, size_t round, struct kt_error *err);
	/* Waits for the dispatches. Sets *again if the pass needs another round. */
	enum kt_status (*end)(void *meter, size_t dispatches, bool *again, struct kt_error *err);
	/* After the last round: one dispatch's values, in the order of the pass's names. */
	enum kt_status (*read)(void *meter, size_t dispatch, double *values, struct kt_error *err);
	/* Between batches: the most dispatches that the next will have. It may be NULL. */
	void (*resize)(void *meter, size_t dispatches);
	/* Closely around each launch; both or neither. On false, the batch must end there. */
	void (*before_launch)(void *meter);
	bool (*after_launch)(void *meter, bool launched);
};

/*
 * Spreads the passes over one device's dispatches. The back end calls `before` and `after` around
 * each launch, and holds one lock from the first to the second.
 */
struct kt_rotation { /* set the first four, and zero the rest */
	const struct kt_meter_ops *ops;
	void *meter;
	const struct kt_pmc_plan *plan;
	/* As a batch ends, while the meter can still be read if it `measured`. It may be NULL. */
	void (*ending)(struct kt_rotation *rotation, bool measured);

	KT_VEC(struct kt_dispatch) batch;
	KT_VEC(double) values;
	bool open, broken, was_reset;
	size_t pass, limit, batches, unwanted_run;
	int64_t began_ns;
	size_t stay, turn_ends; /* dispatches since the meter was set up; when the pass is over */
	struct kt_map variants; /* where each one's counts begin */
	KT_VEC(uint32_t) launches; /* of each variant in each pass */
	size_t debt;		   /* what changing passes early has cost, in dispatches */
};

/* Whether the meter will be running for this dispatch, which may be so even if it is not wanted. */
bool kt_rotation_before(struct kt_rotation *rotation, const struct kt_dispatch *dispatch);
/* Only if `before` returned true. */
void kt_rotation_after(struct kt_rotation *rotation, const struct kt_dispatch *dispatch,
		       bool launched);
/* Ends the open batch, if any, and writes its values. */
void kt_rotation_flush(struct kt_rotation *rotation);
/* The same, for a meter that must then be set up afresh. */
void kt_rotation_reset(struct kt_rotation *rotation);
void kt_rotation_free(struct kt_rotation *rotation);
