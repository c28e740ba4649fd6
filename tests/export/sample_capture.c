/*
 * sample-capture OUT DISPATCHES SEED: writes a capture with rows in every table, and what exporters
 * find hard: two processes with the same ids, spans that overlap or share their times, awkward
 * names, missing values, and counters in two sets, one of them per instance.
 */
#include <stdio.h>

#include "capture/writer.h"

static struct kt_writer *writer;
static struct kt_error failure;

static void check(enum kt_status status)
{
	if (status != KT_OK) {
		fprintf(stderr, "%s\n", failure.what);
		exit(1);
	}
}

static int64_t text(const char *value)
{
	int64_t cell = KT_NULL;
	check(kt_writer_text(writer, value, &cell, &failure));
	return cell;
}

/* Columns that are not named stay NULL. */
#define ADD(table, singular, ...)                                             \
	do {                                                                  \
		struct kt_##singular r = kt_##singular##_null;                \
		__VA_ARGS__;                                                  \
		check(kt_writer_add(writer, KT_TABLE_##table, &r, &failure)); \
	} while (0)

static const char *const names[] = {
	"gemm<128, half>(float const*, int)",
	"=cmd|' /C calc'!A0",
	"say \"hi\", twice\nover",
	"größe_核 \\ \t",
	"'); DROP TABLE kernels; --",
};

struct step {
	int64_t pid, id, time_ns;
};

static void add_counters(struct step step, const struct kt_kernel *kernel)
{
	const struct kt_slot first[] = { { text("SQ_WAVES"), KT_NULL },
					 { text("device"), KT_NULL } };
	const struct kt_slot second[] = { { text("TCC_HIT"), 0 },
					  { text("TCC_HIT"), 1 },
					  { text("TCC_HIT"), 2 },
					  { text("Occupancy"), KT_NULL } };
	double values[] = { random() % 1000, (double)(random() % 7) * 0x1p40,
			    random() % 4 ? (double)(random() % 50) : NAN,
			    (double)(random() % 1000) / 3 };
	struct kt_counted row = {
		step.pid, step.id, kernel->name, kernel->device, kernel->global_x * 2, 64
	};
	uint32_t set;
	check(kt_writer_counter_set(writer, first, KT_COUNT(first), &set, &failure));
	if (step.id % 5)
		check(kt_writer_add_counters(writer, set, &row, values, &failure));
	check(kt_writer_counter_set(writer, second, KT_COUNT(second), &set, &failure));
	if (step.id % 3)
		check(kt_writer_add_counters(writer, set, &row, values, &failure));
}

/* Every tenth call launches a graph, whose two kernels share its correlation id. */
static void add_dispatch(struct step step)
{
	bool in_graph = step.id % 10 == 0;
	struct kt_kernel kernel = kt_kernel_null;
	kernel.dispatch_id = step.id;
	kernel.name = text(names[random() % KT_COUNT(names)]);
	kernel.start_ns = step.time_ns + 500 + random() % 400;
	kernel.end_ns = kernel.start_ns + (random() % 8 ? random() % 2500 : 0);
	kernel.pid = kernel.tid = step.pid;
	kernel.device = step.pid % 2;
	kernel.queue = 1 + random() % 2;
	kernel.correlation_id = step.id - in_graph;
	kernel.global_x = 64 << random() % 3;
	kernel.global_y = 2;
	kernel.global_z = kernel.block_y = kernel.block_z = 1;
	kernel.block_x = 64;
	kernel.registers = random() % 3 ? 32 : KT_NULL;
	check(kt_writer_add(writer, KT_TABLE_kernels, &kernel, &failure));
	add_counters(step, &kernel);
	if (!in_graph)
		ADD(calls, call, r.name = text("hipLaunchKernel"),
		    r.domain = text("HIP_RUNTIME_API"), r.start_ns = step.time_ns + 100,
		    r.end_ns = step.time_ns + 300, r.pid = r.tid = step.pid,
		    r.correlation_id = step.id);
}

static int64_t add_region(struct step step, const char *kind, const char *name, int64_t from_ns,
			  int64_t to_ns, int64_t depth)
{
	static int64_t id;
	ADD(regions, region, r.id = ++id, r.name = text(name), r.kind = text(kind),
	    r.start_ns = step.time_ns + from_ns, r.end_ns = step.time_ns + to_ns, r.depth = depth,
	    r.pid = r.tid = step.pid);
	return id;
}

static void add_host_work(struct step step)
{
	int64_t t = step.time_ns, correlation_id = 1000000 + step.id;
	add_region(step, "function", "inner", 0, 400, 2);
	add_region(step, "function", "same times as inner", 0, 400, 1);
	add_region(step, "mark", "tick", 450, 450, 1);
	int64_t id = add_region(step, "marker", names[step.id % KT_COUNT(names)], 0, 900, 0);
	add_region(step, "range", "free range", 200, 1000 + random() % 20000, 0);
	add_region(step, "operator", "straddles", 800, 950, 0);
	char number[24];
	snprintf(number, sizeof number, "%lld", (long long)step.id);
	ADD(args, arg, r.region_id = id, r.name = text("step"), r.value = text(number));
	ADD(args, arg, r.region_id = id, r.name = text("note"), r.value = text(names[2]));

	ADD(calls, call, r.name = text("hsa_amd_memory_async_copy"),
	    r.domain = text("HSA_AMD_EXT_API"), r.start_ns = t + 500, r.end_ns = t + 600,
	    r.pid = r.tid = step.pid, r.correlation_id = correlation_id);
	ADD(copies, copy, r.kind = text(step.id % 8 ? "host_to_device" : "device_to_host"),
	    r.bytes = 1 + random() % 100000, r.start_ns = t + 700, r.end_ns = t + 1500,
	    r.pid = r.tid = step.pid, r.device = step.pid % 2, r.queue = 1,
	    r.correlation_id = correlation_id);
	ADD(allocations, allocation, r.kind = text(step.id % 8 ? "allocate" : "free"),
	    r.address = 0x7f0000000000 + (step.id - 1) / 8 * 4096, r.bytes = 4096, r.time_ns = t,
	    r.pid = r.tid = step.pid, r.device = step.pid % 2, r.memory = text("device"));
	ADD(samples, sample, r.time_ns = t + 10, r.pid = r.tid = step.pid,
	    r.function = text("inner"), r.stack = text("main;inner"));
	ADD(metrics, metric, r.time_ns = t, r.source = text("nvml"), r.name = text("power"),
	    r.unit = text("W"), r.value = (double)(random() % 7000) / 10, r.device = step.pid % 2);
}

static void add_identity(int64_t pid, int64_t start_ns)
{
	ADD(processes, process, r.pid = pid, r.command = text("python train.py"),
	    r.start_ns = start_ns);
	ADD(threads, thread, r.pid = r.tid = pid, r.name = text("main"));
	ADD(devices, device, r.device = pid % 2, r.name = text("Some GPU"), r.kind = text("gpu"),
	    r.architecture = text("gfx942"), r.compute_units = 304, r.warp_size = 64);
	ADD(device_properties, device_property, r.device = pid % 2, r.name = text("num_xcc"),
	    r.value = text("8"));
	ADD(replays, replay, r.pid = pid, r.id = 1, r.status = text("replayed"));
}

int main(int argc, char **argv)
{
	if (argc != 4)
		return 2;
	const int64_t start_ns = 1798200161565076706; /* too many digits for a double */
	srandom((unsigned)strtol(argv[3], NULL, 10));
	check(kt_writer_open(argv[1], KT_WRITE_WHOLE, &writer, &failure));
	check(kt_writer_meta_int(writer, "start_ns", start_ns, &failure));
	check(kt_writer_loss(writer, 100, "kernels", 3, "a ring was full", &failure));
	ADD(counter_info, counter_info, r.name = text("SQ_WAVES"), r.description = text("Waves."));
	add_identity(100, start_ns);
	add_identity(101, start_ns);
	for (int64_t i = 0, count = strtol(argv[2], NULL, 10); i < count; i++) {
		struct step step = { 100 + i % 2, 1 + i / 2, start_ns + i / 2 * 1000 };
		add_dispatch(step);
		if (step.id % 4 == 0)
			add_host_work(step);
	}
	check(kt_writer_finish(writer, &failure));
	kt_writer_destroy(writer);
	return 0;
}
