/*
 * generate-counters OUT DISPATCHES: a synthetic capture in the shape of AMD's format study, with 28
 * counters that have 380 hardware instances in all. Prints the sum of its values.
 *
 * The model takes its numbers from two real files. Mistral on an H200 has 114 launch shapes of 65
 * kernels, whose names average 156 bytes, and repeats them layer after layer. Of the 19 counters
 * with instances in rocprofiler-compute's vcopy table, 5 are zero, 4 never vary, 6 vary by up to 2%
 * between instances and 0.5% between runs, and 4 vary by 17 to 70% and by 6% or more.
 */
#include <stdio.h>
#include <string.h>

#include "capture/writer.h"

enum { COUNTERS = 28, VALUES = 380, KERNELS = 65, SHAPES = 114, NAME_BYTES = 156 };
enum { LAYER_LAUNCHES = 44, LAYERS = 32, TOKEN_LAUNCHES = LAYER_LAUNCHES * LAYERS + 70 };

static const struct behaviour {
	int share; /* of the 19 */
	double least, most, between_instances, between_runs;
} behaviours[] = {
	{ 5, 0, 0, 0, 0 },
	{ 4, 512, 1024, 0, 0 },
	{ 6, 512, 1540, 0.01, 0.0025 },
	{ 4, 150, 640000, 0.25, 0.2 },
};

struct shape {
	struct kt_kernel kernel;
	double duration_ns, typical[VALUES];
};

struct model {
	struct kt_slot slots[VALUES];
	double between_runs[VALUES];
	struct shape shapes[SHAPES];
};

/* Near enough to a standard normal. */
static double noise(void)
{
	return (drand48() + drand48() + drand48() - 1.5) * 2;
}

static double between(double least, double most)
{
	return least ? least * pow(most / least, drand48()) : 0;
}

static const struct behaviour *behaviour_of(int counter)
{
	int place = counter * 7 % 19; /* so that it does not follow the number of instances */
	const struct behaviour *behaviour = behaviours;
	while ((place -= behaviour->share) >= 0)
		behaviour++;
	return behaviour;
}

static enum kt_status make_shape(struct kt_writer *writer, int number, struct shape *shape,
				 struct kt_error *err)
{
	char name[NAME_BYTES + 1];
	int length = snprintf(name, sizeof name, "synthetic_kernel_%02d_", number % KERNELS);
	memset(name + length, 'x', NAME_BYTES - (size_t)length);
	struct kt_kernel *kernel = &shape->kernel;
	*kernel = kt_kernel_null;
	kernel->pid = kernel->queue = 1;
	kernel->device = 0;
	kernel->block_x = 256;
	kernel->global_x = 256 << lrand48() % 10;
	kernel->global_y = kernel->global_z = kernel->block_y = kernel->block_z = 1;
	shape->duration_ns = between(1500, 30000);
	return kt_writer_text_sized(writer, name, NAME_BYTES, &kernel->name, err);
}

static enum kt_status make_model(struct kt_writer *writer, struct model *model,
				 struct kt_error *err)
{
	for (int i = 0; i < SHAPES; i++)
		KT_TRY(make_shape(writer, i, &model->shapes[i], err));
	for (int counter = 0, first = 0, instances; counter < COUNTERS;
	     counter++, first += instances) {
		instances = counter < 4 ? 32 : counter < 16 ? 16 : counter < 22 ? 8 : 2;
		const struct behaviour *behaviour = behaviour_of(counter);
		char name[32];
		snprintf(name, sizeof name, "SYNTHETIC_%02d", counter);
		for (int i = first; i < first + instances; i++) {
			model->slots[i].instance = i - first;
			model->between_runs[i] = behaviour->between_runs;
			KT_TRY(kt_writer_text(writer, name, &model->slots[i].name, err));
		}
		for (struct shape *shape = model->shapes; shape < model->shapes + SHAPES; shape++) {
			double level =
				between(behaviour->least, behaviour->most) * between(0.1, 10);
			for (int i = first; i < first + instances; i++)
				shape->typical[i] =
					level * fabs(1 + behaviour->between_instances * noise());
		}
	}
	return KT_OK;
}

static enum kt_status generate(const char *path, int64_t dispatches, struct kt_error *err)
{
	static struct model model;
	KT_AUTO(kt_writer_drop) struct kt_writer *writer = NULL;
	uint32_t set;
	srand48(1);
	KT_TRY(kt_writer_open(path, KT_WRITE_WHOLE, &writer, err));
	KT_TRY(make_model(writer, &model, err));
	KT_TRY(kt_writer_counter_set(writer, model.slots, VALUES, &set, err));
	int64_t now_ns = 0, sum = 0;
	for (int64_t id = 1; id <= dispatches; id++) {
		int64_t launch = id % TOKEN_LAUNCHES,
			past_layers = launch - LAYER_LAUNCHES * LAYERS;
		const struct shape *shape =
			&model.shapes[past_layers < 0 ? launch % LAYER_LAUNCHES
						      : LAYER_LAUNCHES + past_layers];
		struct kt_kernel kernel = shape->kernel;
		kernel.dispatch_id = kernel.correlation_id = id;
		kernel.start_ns = now_ns + (int64_t)between(20000, 40000);
		kernel.end_ns = now_ns =
			kernel.start_ns + (int64_t)(shape->duration_ns * (1 + 0.05 * noise()));
		double values[VALUES];
		for (int i = 0; i < VALUES; i++) {
			double spread = model.between_runs[i];
			values[i] = round(shape->typical[i] * (spread ? 1 + spread * noise() : 1));
			sum += (int64_t)values[i];
		}
		struct kt_counted row = { kernel.pid,	   id,
					  kernel.name,	   kernel.device,
					  kernel.global_x, kernel.block_x };
		KT_TRY(kt_writer_add(writer, KT_TABLE_kernels, &kernel, err));
		KT_TRY(kt_writer_add_counters(writer, set, &row, values, err));
	}
	printf("%lld\n", (long long)sum);
	return kt_writer_finish(writer, err);
}

int main(int count, char **words)
{
	struct kt_error err = { .what = "usage: generate-counters OUT DISPATCHES" };
	if (count == 3 && generate(words[1], strtoll(words[2], NULL, 10), &err) == KT_OK)
		return 0;
	fprintf(stderr, "%s\n", err.what);
	return 1;
}
