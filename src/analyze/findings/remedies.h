/* The change that mends each fault outside kernels, in the code of the framework in use. */
#pragma once

#include "analyze/run.h"

enum kt_remedy {
	KT_REMEDY_GRAPH,
	KT_REMEDY_READ_ONCE,
	KT_REMEDY_WAIT_LESS,
	KT_REMEDY_PIN,
	KT_REMEDY_GATHER,
	KT_REMEDY_POOL,
	KT_REMEDY_LOAD_AHEAD,
	KT_REMEDY_MORE_WORKERS,
	KT_REMEDY_COPY_AHEAD,
	KT_REMEDY_RIGHT_EVENT,
	KT_REMEDY_HIDE_COLLECTIVES,
	KT_REMEDY_FREEZE_GARBAGE,
	KT_REMEDY_COMPILE_ONCE,
	KT_REMEDY_COUNT
};

const char *kt_remedy_for(const struct kt_run *run, enum kt_remedy remedy);
