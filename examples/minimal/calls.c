/* calls [COUNT]: one small function, called over and over. Its thread's time goes to stderr. */
#include <time.h>

#include "minimal.h"

CALLED static unsigned long mix(unsigned long value)
{
	return value * 6364136223846793005UL + 1442695040888963407UL;
}

int main(int argc, char **argv)
{
	unsigned long value = 0;
	struct timespec before, after;
	clock_gettime(CLOCK_THREAD_CPUTIME_ID, &before);
	for (long left = ARGUMENT(1, 1000); left > 0; left--)
		value = mix(value);
	clock_gettime(CLOCK_THREAD_CPUTIME_ID, &after);
	printf("%lu\n", value);
	fprintf(stderr, "%ld ns\n",
		(after.tv_sec - before.tv_sec) * 1000000000 + after.tv_nsec - before.tv_nsec);
	return 0;
}
