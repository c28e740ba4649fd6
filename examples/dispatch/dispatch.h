/*
 * What the synthetic dispatch programs share: their options, threads and result.
 *
 * Each launches a tiny kernel `count` times. Every launch adds 1 to a total on the device, which is
 * printed, so the program's own count can be compared with a profiler's.
 */
#pragma once

#include <getopt.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <time.h>

enum { DISPATCH_MOST_KERNELS = 64, DISPATCH_MOST_THREADS = 256, DISPATCH_MOST_QUEUES = 256 };

struct dispatch_options {
	long count, kernels, threads, queues, sync_every, sleep_us, items;
};

/* The runtime's part. Launch number `n` uses kernel n % kernels; a thread uses its queues in turn.
 */
static void dispatch_prepare(const struct dispatch_options *options);
static void dispatch_launch(long kernel, long queue);
static void dispatch_wait(long queue);
static long dispatch_total(void);

static struct dispatch_options dispatch_options = { 1000, 4, 1, 1, 4096, 0, 32 };

static void dispatch_parse(int argc, char **argv)
{
	struct dispatch_options *options = &dispatch_options;
	const struct known_option {
		const char *name, *help;
		long *value, least, most;
	} known[] = {
		{ "count", "launches in all", &options->count, 0, 2000000000 },
		{ "kernels", "distinct kernels", &options->kernels, 1, DISPATCH_MOST_KERNELS },
		{ "threads", "launching threads", &options->threads, 1, DISPATCH_MOST_THREADS },
		{ "queues", "queues or streams", &options->queues, 1, DISPATCH_MOST_QUEUES },
		{ "sync-every", "launches of a thread between its waits", &options->sync_every, 1,
		  2000000000 },
		{ "sleep-us", "pause after each launch", &options->sleep_us, 0, 999999 },
		{ "items", "work-items of a launch", &options->items, 1, 1 << 30 },
	};
	enum { KNOWN = sizeof known / sizeof known[0] };
	struct option table[KNOWN + 1] = { { NULL, 0, NULL, 0 } };
	for (int i = 0; i < KNOWN; i++) {
		table[i].name = known[i].name;
		table[i].has_arg = required_argument;
		table[i].val = i;
	}
	int sound = 1;
	for (int i; sound && (i = getopt_long(argc, argv, "", table, NULL)) != -1;) {
		char *end;
		long value = i < KNOWN ? strtol(optarg, &end, 10) : 0;
		sound = i < KNOWN && end != optarg && !*end && value >= known[i].least &&
			value <= known[i].most;
		if (sound)
			*known[i].value = value;
	}
	if (sound && optind == argc)
		return;
	fprintf(stderr, "Usage: %s [options]\n", argv[0]);
	for (int i = 0; i < KNOWN; i++)
		fprintf(stderr, "  --%-12s %s (%ld; from %ld to %ld)\n", known[i].name,
			known[i].help, *known[i].value, known[i].least, known[i].most);
	exit(2);
}

static void *dispatch_thread(void *argument)
{
	const struct dispatch_options *options = &dispatch_options;
	const struct timespec pause = { 0, options->sleep_us * 1000 };
	long thread = (long)argument, done = 0;
	for (long launch = thread; launch < options->count; launch += options->threads) {
		dispatch_launch(launch % options->kernels, (thread + done) % options->queues);
		if (options->sleep_us)
			nanosleep(&pause, NULL);
		if (++done % options->sync_every == 0 ||
		    launch + options->threads >= options->count)
			for (long queue = 0; queue < options->queues; queue++)
				dispatch_wait(queue);
	}
	return NULL;
}

static int dispatch_main(int argc, char **argv)
{
	const struct dispatch_options *options = &dispatch_options;
	dispatch_parse(argc, argv);
	dispatch_prepare(options);

	struct timespec began, ended;
	pthread_t threads[DISPATCH_MOST_THREADS];
	long thread_count = options->threads;
	clock_gettime(CLOCK_MONOTONIC, &began);
	for (long thread = 1; thread < thread_count; thread++) {
		if (pthread_create(&threads[thread], NULL, dispatch_thread, (void *)thread) != 0) {
			fputs("cannot start a thread\n", stderr);
			return 1;
		}
	}
	dispatch_thread(NULL);
	for (long thread = 1; thread < thread_count; thread++)
		pthread_join(threads[thread], NULL);
	clock_gettime(CLOCK_MONOTONIC, &ended);

	long total = dispatch_total();
	double us = (double)(ended.tv_sec - began.tv_sec) * 1e6 +
		    (double)(ended.tv_nsec - began.tv_nsec) / 1e3;
	printf("%ld dispatches ran\n", total);
	fprintf(stderr, "%.4f us per launch\n", options->count ? us / (double)options->count : 0);
	return total != options->count;
}
