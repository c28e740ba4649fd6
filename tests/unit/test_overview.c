#include "base/scope.h"
#include "capture/overview.h"
#include "unit.h"

enum { ROWS = 20000, WANTED = 64, MOST_LANES = 3000 };

static const struct shape {
	const char *name;
	int64_t lanes;
	int64_t disorder_ns; /* how far a row may lie from its turn */
	bool absurd;	     /* some times are NULL, reversed or at the ends of the range */
} shapes[] = {
	{ "one queue", 1, 0, false },	     { "a few queues, nearly in order", 5, 300, false },
	{ "shuffled", 3, 100000000, false }, { "more lanes than open runs", MOST_LANES, 0, false },
	{ "absurd times", 4, 10, true },
};

static struct kt_kernel rows[ROWS];

static void make_rows(const struct shape *shape, uint64_t seed)
{
	static const int64_t absurd[] = { KT_NULL, INT64_MIN + 1, INT64_MAX, 0 };
	for (int64_t i = 0; i < ROWS; i++) {
		struct kt_kernel *row = &rows[i];
		*row = kt_kernel_null;
		row->queue = unit_between(&seed, 0, shape->lanes - 1);
		row->name = unit_between(&seed, 0, 9);
		row->start_ns = i * 100 + unit_between(&seed, 0, shape->disorder_ns);
		row->end_ns = row->start_ns + unit_between(&seed, 0, 90);
		if (shape->absurd && i % 50 == 0)
			*(i % 100 ? &row->start_ns : &row->end_ns) =
				absurd[unit_between(&seed, 0, 3)];
	}
}

static struct kt_overview_source source_of_rows(void)
{
	static union kt_cell columns[KT_MOST_COLUMNS][ROWS];
	struct kt_overview_source source = { KT_TABLE_kernels, ROWS,
					     .constant = KT_BIT(kernel, pid) };
	for (size_t i = 0; i < kt_schema[KT_TABLE_kernels].column_count; i++) {
		for (size_t row = 0; row < ROWS; row++)
			columns[i][row] = ((const union kt_cell *)&rows[row])[i];
		source.columns[i] = columns[i];
	}
	return source;
}

static bool covers(const kt_overview_runs *runs, const struct kt_kernel *row)
{
	for (size_t i = 0; i < runs->count; i++)
		if (runs->items[i].key_3 == row->queue &&
		    runs->items[i].start_ns <= row->start_ns &&
		    runs->items[i].end_ns >= KT_MAX(row->start_ns, row->end_ns))
			return true;
	return false;
}

static void every_row_is_in_a_run_of_its_lane(__attribute__((unused)) void **state)
{
	for (const struct shape *shape = shapes; shape < shapes + KT_COUNT(shapes); shape++) {
		make_rows(shape, (uint64_t)(shape - shapes));
		struct kt_overview_source source = source_of_rows();
		KT_AUTO(kt_vec_free) kt_overview_runs runs = { 0 };
		assert_ok(kt_overview_summarise(&source, WANTED, &runs, &unit_error));
		if ((runs.count < WANTED / 4 && !shape->absurd) ||
		    runs.count > WANTED + (size_t)shape->lanes)
			fail_msg("%s: %zu runs", shape->name, runs.count);

		int64_t counts[MOST_LANES] = { 0 }, busy_ns[MOST_LANES] = { 0 };
		for (const struct kt_kernel *row = rows; row < rows + ROWS; row++) {
			if (row->start_ns == KT_NULL)
				continue;
			if (!covers(&runs, row))
				fail_msg("%s: no run covers row %td", shape->name, row - rows);
			counts[row->queue]++;
			busy_ns[row->queue] += KT_MAX(row->start_ns, row->end_ns) - row->start_ns;
		}
		for (size_t i = 0; i < runs.count; i++) {
			counts[runs.items[i].key_3] -= runs.items[i].count;
			busy_ns[runs.items[i].key_3] -= runs.items[i].busy_ns;
		}
		for (int64_t lane = 0; lane < shape->lanes; lane++)
			if (counts[lane] || busy_ns[lane])
				fail_msg("%s: lane %lld does not add up", shape->name,
					 (long long)lane);
	}
}

static void a_long_row_keeps_its_own_run_and_blurs_no_other(__attribute__((unused)) void **state)
{
	make_rows(&shapes[0], 1);
	rows[ROWS - 1].start_ns = -1000000000;
	struct kt_overview_source source = source_of_rows();
	KT_AUTO(kt_vec_free) kt_overview_runs runs = { 0 };
	assert_ok(kt_overview_summarise(&source, WANTED, &runs, &unit_error));
	assert_int_equal(runs.items[0].count, 1);
	assert_int_equal(runs.items[0].name, rows[ROWS - 1].name);
	for (size_t i = 1; i < runs.count; i++)
		assert_in_range(runs.items[i].end_ns - runs.items[i].start_ns, 0, ROWS * 100 / 32);
}

static void a_summary_that_would_be_large_is_not_stored(__attribute__((unused)) void **state)
{
	make_rows(&shapes[3], 1);
	struct kt_overview_source source = source_of_rows();
	KT_AUTO(kt_vec_free) kt_overview_runs runs = { 0 };
	assert_ok(kt_overview_summarise(&source, KT_MOST_STORED_RUNS, &runs, &unit_error));
	kt_overview_fit(&runs, 100000);
	assert_int_equal(runs.count, 0);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(every_row_is_in_a_run_of_its_lane),
		cmocka_unit_test(a_long_row_keeps_its_own_run_and_blurs_no_other),
		cmocka_unit_test(a_summary_that_would_be_large_is_not_stored),
	};
	return cmocka_run_group_tests(tests, NULL, NULL);
}
