/* Findings from launch shapes: too few blocks for the device, or too few warps on each unit. */
#include <string.h>

#include "analyze/findings/step_kernels.h"
#include "base/map.h"
#include "base/text.h"
#include "model/occupancy.h"
#include "model/totals.h"

enum {
	MOST_CHUNKS = 8,       /* of a long run, only so many are examined, evenly spread */
	TILED_REGISTERS = 128, /* so many are a choice: the kernel keeps its data in them */
};

/* A kernel shorter than this is mostly launch latency, whatever its shape. */
#define LEAST_KERNEL_NS (20 * KT_US)
#define LOW_OCCUPANCY 0.25
#define ENOUGH_OCCUPANCY 0.5 /* beyond it, more warps seldom hide more latency */

enum fault { SMALL_GRID, LOW_OCCUPANCY_FAULT, FAULT_COUNT };

struct shape {
	double blocks, block_size;
	double occupancy; /* NaN if the device's limits are not known */
	const char *limit;
	uint64_t grid; /* stands for the kernel and its size */
};

struct suspect { /* a kernel on one device */
	int64_t name;
	size_t device_index;
	struct {
		double saving_ns, total_ns, log_sum; /* the last of the durations' logarithms */
		uint64_t count;
		struct shape shape; /* of its longest dispatch, */
		struct kt_place place;
	} faults[FAULT_COUNT];
};

struct search {
	struct kt_summary *summary;
	const struct kt_map *claimed_names;
	struct kt_map device_indexes;
	struct kt_pool keys;
	KT_VEC(struct suspect) suspects;
	struct kt_map brief_by_grid; /* how many dispatches were too short to judge */
	KT_VEC(double) examined_ns;  /* by name cell */
};

static void search_free(struct search *search)
{
	kt_map_free(&search->device_indexes);
	kt_map_free(&search->brief_by_grid);
	kt_pool_free(&search->keys);
	kt_vec_free(&search->suspects);
	kt_vec_free(&search->examined_ns);
}

static void work_out_occupancy(struct shape *shape, const struct kt_device *device, bool cuda,
			       int64_t registers, int64_t shared_bytes)
{
	struct kt_occupancy occupancy =
		kt_occupancy_of(device, cuda, shape->block_size, registers, shared_bytes);
	/* With no more blocks than fit at once, room for more would change nothing. */
	bool matters = registers < TILED_REGISTERS &&
		       shape->blocks > occupancy.blocks * (double)device->compute_units;
	shape->occupancy = matters ? occupancy.share : NAN;
	shape->limit = occupancy.limit;
}

static bool read_shape(const struct kt_kernel_columns *kernels, size_t row, struct shape *shape)
{
	const int64_t global[] = { kernels->global_x[row], kernels->global_y[row],
				   kernels->global_z[row] };
	const int64_t block[] = { kernels->block_x[row], kernels->block_y[row],
				  kernels->block_z[row] };
	*shape = (struct shape){ .blocks = 1, .block_size = 1 };
	for (int axis = 0; axis < 3; axis++) {
		if (axis && global[axis] == KT_NULL)
			continue;
		if (global[axis] <= 0 || block[axis] <= 0)
			return false;
		shape->blocks *= ceil((double)global[axis] / (double)block[axis]);
		shape->block_size *= (double)block[axis];
	}
	return true;
}

static enum kt_status accuse(struct search *search, int64_t name, size_t device_index,
			     enum fault fault, double gain, const struct shape *shape,
			     struct kt_place place, struct kt_error *err)
{
	int64_t key[] = { name, (int64_t)device_index };
	struct suspect *suspect =
		KT_ITEM_BY_KEY(&search->suspects, &search->keys, key, err, { name, device_index });
	__auto_type charge = &suspect->faults[fault];
	int64_t ns = place.end_ns - place.start_ns;
	charge->count++;
	charge->saving_ns += gain * (double)ns;
	charge->total_ns += (double)ns;
	charge->log_sum += log((double)ns);
	if (ns > charge->place.end_ns - charge->place.start_ns) {
		charge->shape = *shape;
		charge->place = place;
	}
	return KT_OK;
}

static bool cell_is(const struct kt_summary *summary, int64_t cell, const char *text)
{
	return strcmp(kt_capture_text(summary->run.capture, cell) ?: "", text) == 0;
}

static enum kt_status examine(struct search *search, const struct kt_kernel_columns *kernels,
			      size_t row, struct kt_error *err)
{
	struct kt_place place = { kernels->start_ns[row], kernels->end_ns[row],
				  kernels->device[row], kernels->pid[row], KT_NULL };
	int64_t name = kernels->name[row];
	if (!kt_span_is_sound(place.start_ns, place.end_ns) || kernels->counted[row] == 1 ||
	    name == KT_NULL)
		return KT_OK;
	search->examined_ns.items[name] += (double)(place.end_ns - place.start_ns);
	const struct kt_steps *steps = &search->summary->steps;
	if (steps->count && place.start_ns < steps->steady.start_ns)
		return KT_OK;
	uint64_t grid = (uint64_t)name << 40 ^ (uint64_t)kernels->global_x[row];
	if (place.end_ns - place.start_ns < LEAST_KERNEL_NS) {
		return kt_map_put(&search->brief_by_grid, grid,
				  kt_map_get(&search->brief_by_grid, grid, 0) + 1, err);
	}
	struct shape shape;
	const uint64_t *index = kt_map_find(&search->device_indexes, (uint64_t)place.device);
	if (!index || !read_shape(kernels, row, &shape))
		return KT_OK;
	shape.grid = grid;
	const struct kt_device *device = &search->summary->run.devices.items[*index].properties;
	if (2 * shape.blocks <= (double)device->compute_units)
		return accuse(search, name, *index, SMALL_GRID,
			      1 - shape.blocks / (double)device->compute_units, &shape, place, err);
	if (cell_is(search->summary, device->kind, "cpu"))
		return KT_OK;
	work_out_occupancy(&shape, device, cell_is(search->summary, device->backend, "cuda"),
			   kernels->registers[row], kernels->shared_bytes[row]);
	if (shape.occupancy <= LOW_OCCUPANCY)
		return accuse(search, name, *index, LOW_OCCUPANCY_FAULT,
			      1 - shape.occupancy / ENOUGH_OCCUPANCY, &shape, place, err);
	return KT_OK;
}

static enum kt_status examine_chunks(struct search *search, struct kt_error *err)
{
	const struct kt_capture *capture = search->summary->run.capture;
	KT_TRY(kt_vec_resize(&search->examined_ns, kt_capture_text_count(capture), err));
	uint64_t columns =
		kt_tally_columns(KT_TABLE_kernels) | KT_BIT(kernel, device) | KT_BIT(kernel, pid) |
		KT_BIT(kernel, global_x) | KT_BIT(kernel, global_y) | KT_BIT(kernel, global_z) |
		KT_BIT(kernel, block_x) | KT_BIT(kernel, block_y) | KT_BIT(kernel, block_z) |
		KT_BIT(kernel, registers) | KT_BIT(kernel, shared_bytes);
	KT_AUTO(kt_scan_drop) struct kt_scan *scan = NULL;
	KT_TRY(kt_scan_open(capture, KT_TABLE_kernels, columns, &scan, err));
	size_t count;
	kt_capture_chunks(capture, KT_TABLE_kernels, &count);
	for (size_t i = 0, wanted = KT_MIN(count, MOST_CHUNKS); i < wanted; i++) {
		struct kt_batch batch;
		KT_TRY(kt_scan_chunk(scan, (2 * i + 1) * count / (2 * wanted), &batch, err));
		for (size_t row = 0; row < batch.rows; row++)
			KT_TRY(examine(search, &batch.kernels, row, err));
	}
	return KT_OK;
}

static enum kt_status say(struct kt_summary *summary, const struct kt_device *device,
			  const struct shape *shape, enum fault fault, struct kt_finding finding,
			  struct kt_error *err)
{
	if (fault == SMALL_GRID) {
		finding.kind = "small_grid";
		finding.remedy =
			finding.remedy
				?: "Split its work into more blocks, or run several at once on separate queues.";
		return kt_finding_add(summary, finding, err,
				      "%s runs as %.0f block%s on a device with %s compute units.",
				      finding.subject, shape->blocks, shape->blocks == 1 ? "" : "s",
				      kt_text_count(device->compute_units).text);
	}
	finding.kind = "low_occupancy";
	finding.remedy =
		"Use blocks of 128 to 256 threads, with less shared memory and fewer registers.";
	return kt_finding_add(
		summary, finding, err,
		"%s can fill only %.0f%% of a compute unit's threads, because of %s (blocks of %.0f).",
		finding.subject, 100 * shape->occupancy, shape->limit, shape->block_size);
}

/* If most such launches are brief, or far below their mean, something else held the rest up. */
static bool was_held_up(const struct search *search, const struct suspect *suspect, int fault)
{
	__auto_type charge = &suspect->faults[fault];
	double brief = (double)kt_map_get(&search->brief_by_grid, charge->shape.grid, 0),
	       all = brief + (double)charge->count;
	return brief > (double)charge->count ||
	       10 * exp((charge->log_sum + brief * log(LEAST_KERNEL_NS)) / all) <
		       charge->total_ns / all;
}

static enum kt_status judge(struct search *search, const struct suspect *suspect,
			    struct kt_error *err)
{
	const struct kt_tally *tally =
		kt_tallies_named(&search->summary->run.kernels, suspect->name);
	const struct kt_device_time *device =
		&search->summary->run.devices.items[suspect->device_index];
	if (tally->kind || kt_map_find(search->claimed_names, (uint64_t)suspect->name))
		return KT_OK;
	const struct kt_steps *steps = &search->summary->steps;
	int64_t whole_ns = kt_finding_whole_ns(device);
	if (steps->count && device->end_ns > steps->steady.start_ns)
		whole_ns = KT_MIN(whole_ns, device->end_ns - steps->steady.start_ns);
	/* From the examined chunks to the run. Kernels that overlap fill the device together. */
	double scale = (double)tally->total_ns / search->examined_ns.items[suspect->name] *
		       (double)device->compute_ns / (double)device->kernel_ns;
	for (int fault = 0; fault < FAULT_COUNT; fault++) {
		double saving_ns = suspect->faults[fault].saving_ns * scale;
		if (was_held_up(search, suspect, fault))
			continue;
		if (!kt_finding_matters(saving_ns, whole_ns))
			continue;
		/* A library chooses its own blocks, so all that the user can change is the work. */
		struct kt_kernel_kind kind = kt_kernel_kind_of(tally->name);
		if (fault == LOW_OCCUPANCY_FAULT && (kind.library || kt_name_is_tiled(tally->name)))
			continue;
		struct kt_finding finding = { .subject = tally->label,
					      .saving_ns = (int64_t)saving_ns,
					      .place = suspect->faults[fault].place };
		if (kind.library)
			finding.remedy =
				"Give each call more work, as with a larger batch, or run several at once on separate queues.";
		KT_TRY(say(search->summary, &device->properties, &suspect->faults[fault].shape,
			   fault, finding, err));
	}
	return KT_OK;
}

enum kt_status kt_find_shapes(struct kt_step_kernels *step, struct kt_error *err)
{
	struct kt_summary *summary = step->summary;
	KT_AUTO(search_free) struct search search = { summary, &step->claimed_names };
	for (size_t i = 0; i < summary->run.devices.count; i++)
		if (summary->run.devices.items[i].properties.compute_units > 0)
			KT_TRY(kt_map_put(&search.device_indexes,
					  (uint64_t)summary->run.devices.items[i].device, i, err));
	bool any_long = false;
	for (size_t i = 0; i < summary->run.kernels.list.count; i++)
		any_long |= summary->run.kernels.list.items[i].max_ns >= LEAST_KERNEL_NS;
	if (!any_long || !search.device_indexes.count)
		return KT_OK;
	KT_TRY(examine_chunks(&search, err));
	for (size_t i = 0; i < search.suspects.count; i++)
		KT_TRY(judge(&search, &search.suspects.items[i], err));
	return KT_OK;
}
