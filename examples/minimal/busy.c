/* busy [DEPTH [MS]]: at the bottom of DEPTH calls, works for 3 parts in one function and 1 in
 * another. */
#include <time.h>

#include "minimal.h"

static volatile unsigned long sink;

static inline __attribute__((always_inline, no_instrument_function)) void work(long ms)
{
	for (clock_t end = clock() + ms * (CLOCKS_PER_SEC / 1000); clock() < end;)
		for (unsigned long i = 0; i < 200000; i++)
			sink = i;
}

CALLED static void heavy(long ms)
{
	work(ms);
}

CALLED static void light(long ms)
{
	work(ms);
}

CALLED static void descend(long depth, long ms)
{
	volatile char ballast[200];
	ballast[0] = 0;
	if (depth > 1) {
		descend(depth - 1, ms);
	} else {
		heavy(ms * 3 / 4);
		light(ms / 4);
	}
	sink = (unsigned long)ballast[0];
}

int main(int argc, char **argv)
{
	descend(ARGUMENT(1, 3), ARGUMENT(2, 200));
	/* A signal would cut this short. */
	printf("%d\n", nanosleep(&(struct timespec){ 0, 100000000 }, NULL));
	return 0;
}
