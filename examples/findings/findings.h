/*
 * What the examples of findings share. Each example is a function with one fault, which its
 * argument fixes. It sets up, calls example_start, and does its work; main prints how long that
 * took.
 *
 *	kerntap record -- findings-opencl needless_sync
 *	kerntap record -- findings-opencl needless_sync fixed
 */
#pragma once

#include <pthread.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>
#include <unistd.h>

struct example {
	const char *finding;
	void (*run)(bool fixed);
};

static struct timespec example_began;

static void example_start(void)
{
	clock_gettime(CLOCK_MONOTONIC, &example_began);
}

static pthread_mutex_t input_lock = PTHREAD_MUTEX_INITIALIZER;

/* The lock guards only the number of the next batch; reading the batch needs none. */
static void *read_batches(void *fixed)
{
	static int next_batch;
	for (bool more = true; more;) {
		pthread_mutex_lock(&input_lock);
		more = next_batch++ < 400;
		if (!fixed)
			usleep(1000);
		pthread_mutex_unlock(&input_lock);
		if (fixed)
			usleep(1000);
		usleep(200); /* decoding it */
	}
	return NULL;
}

static void lock_contention(bool fixed)
{
	pthread_t readers[4];
	example_start();
	for (int i = 0; i < 4; i++)
		if (pthread_create(&readers[i], NULL, read_batches, fixed ? readers : NULL) != 0)
			exit(1);
	for (int i = 0; i < 4; i++)
		pthread_join(readers[i], NULL);
}

/* `examples` ends in a row of NULLs. `finish` waits for the device. */
static int example_main(int argc, char **argv, const struct example *examples,
			void (*prepare)(void), void (*finish)(void))
{
	bool fixed = argc == 3 && strcmp(argv[2], "fixed") == 0;
	for (const struct example *example = examples; example->finding; example++) {
		if (argc != 2 + fixed || strcmp(argv[1], example->finding) != 0)
			continue;
		prepare();
		example->run(fixed);
		finish();
		struct timespec ended;
		clock_gettime(CLOCK_MONOTONIC, &ended);
		printf("%.3f ms\n", (double)(ended.tv_sec - example_began.tv_sec) * 1e3 +
					    (double)(ended.tv_nsec - example_began.tv_nsec) / 1e6);
		return 0;
	}
	fprintf(stderr, "Usage: %s FINDING [fixed], where FINDING is one of:\n", argv[0]);
	for (; examples->finding; examples++)
		fprintf(stderr, "  %s\n", examples->finding);
	return 2;
}
