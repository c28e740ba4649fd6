/* calls [COUNT]: one small function, called over and over. The time taken goes to stderr. */
#include <time.h>

#include "minimal.h"

CALLED static unsigned long mix(unsigned long value)
{
	return value * 6364136223846793005UL + 1442695040888963407UL;
}

int main(int argc, char **argv)
{
	static const clockid_t clocks[] = { CLOCK_THREAD_CPUTIME_ID, CLOCK_MONOTONIC };
	struct timespec before[2], after[2];
	for (int i = 0; i < 2; i++)
		clock_gettime(clocks[i], &before[i]);
	unsigned long value = 0;
	for (long left = ARGUMENT(1, 1000); left > 0; left--)
		value = mix(value);
	for (int i = 0; i < 2; i++)
		clock_gettime(clocks[i], &after[i]);
	printf("%lu\n", value);
	for (int i = 0; i < 2; i++)
		fprintf(stderr, "%ld ns%s\n",
			(after[i].tv_sec - before[i].tv_sec) * 1000000000 + after[i].tv_nsec -
				before[i].tv_nsec,
			i ? " wall" : "");
	return 0;
}
