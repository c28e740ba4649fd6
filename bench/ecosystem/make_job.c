/*
 * make_job IN FIRST STRIDE RANKS: writes N.ktap for every STRIDE-th rank from FIRST, with 75,000 of
 * a real capture's kernels and their calls. Every 100th kernel becomes an all-reduce, which the
 * last rank enters late. Each host has eight ranks, and a clock of its own.
 */
#include <stdio.h>

#include "base/clock.h"
#include "base/vec.h"
#include "capture/scan.h"
#include "capture/writer.h"

enum { DISPATCHES = 75000, PER_COLLECTIVE = 100, LATE_NS = 2000000 };

struct tape {
	struct kt_capture *capture;
	KT_VEC(struct kt_kernel) kernels;
	KT_VEC(struct kt_call) calls;
};

static enum kt_status write_rank(const struct tape *tape, int64_t rank, int64_t ranks,
				 struct kt_error *err)
{
	char path[32], host[32];
	snprintf(path, sizeof path, "%lld.ktap", (long long)rank);
	snprintf(host, sizeof host, "host%lld", (long long)rank / 8);
	KT_AUTO(kt_writer_drop) struct kt_writer *writer = NULL;
	KT_AUTO(kt_vec_free) KT_VEC(int64_t) cells = { 0 };
	KT_TRY(kt_writer_open(path, KT_WRITE_WHOLE, &writer, err));
	KT_TRY(kt_vec_resize(&cells, kt_capture_text_count(tape->capture), err));
	for (size_t i = 0; i < cells.count; i++)
		KT_TRY(kt_writer_text(writer, kt_capture_text(tape->capture, (int64_t)i),
				      &cells.items[i], err));
	int64_t collective, shift_ns = rank / 8 * KT_SECOND;
	KT_TRY(kt_writer_text(writer, "ncclDevKernel_AllReduce_Sum_bf16_RING_LL", &collective,
			      err));
	for (size_t i = 0; i < DISPATCHES; i++) {
		struct kt_kernel kernel = tape->kernels.items[i];
		struct kt_call call = tape->calls.items[i];
		bool communicates = i % PER_COLLECTIVE == 0;
		kernel.name = communicates ? collective : cells.items[kernel.name];
		kernel.symbol = KT_NULL;
		kernel.start_ns += shift_ns + (communicates && rank == ranks - 1 ? LATE_NS : 0);
		call.name = cells.items[call.name];
		call.domain = cells.items[call.domain];
		call.start_ns += shift_ns;
		call.end_ns += shift_ns;
		shift_ns += communicates ? LATE_NS : 0;
		kernel.end_ns += shift_ns;
		kernel.pid = call.pid = 1000 + rank;
		KT_TRY(kt_writer_add(writer, KT_TABLE_kernels, &kernel, err));
		KT_TRY(kt_writer_add(writer, KT_TABLE_calls, &call, err));
	}
	KT_TRY(kt_writer_meta(writer, "host", host, err));
	KT_TRY(kt_writer_meta_int(writer, "rank", rank, err));
	KT_TRY(kt_writer_meta_int(writer, "world_size", ranks, err));
	return kt_writer_finish(writer, err);
}

static enum kt_status make(struct tape *tape, char **argv, struct kt_error *err)
{
	KT_TRY(kt_capture_open(argv[1], &tape->capture, err));
	KT_TRY(kt_scan_load(tape->capture, KT_TABLE_kernels, &tape->kernels, err));
	KT_TRY(kt_scan_load(tape->capture, KT_TABLE_calls, &tape->calls, err));
	if (tape->kernels.count < DISPATCHES || tape->calls.count < DISPATCHES)
		return kt_fail(err, KT_INVALID, "the capture is too short");
	int64_t stride = strtoll(argv[3], NULL, 10), ranks = strtoll(argv[4], NULL, 10);
	for (int64_t rank = strtoll(argv[2], NULL, 10); rank < ranks; rank += stride)
		KT_TRY(write_rank(tape, rank, ranks, err));
	return KT_OK;
}

int main(int argc, char **argv)
{
	static struct tape tape;
	struct kt_error err = { .what = "usage: make_job IN FIRST STRIDE RANKS" };
	if (argc == 5 && make(&tape, argv, &err) == KT_OK)
		return 0;
	fprintf(stderr, "%s\n", err.what);
	return 1;
}
