/* How one rank's capture joins its job's. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

struct kt_placing {
	int64_t shift_ns; /* to add to its times */
	bool only_fate;	  /* its processes, failures and losses, without its events */
};
