#include "unit.h"

#include "base/file.h"
#include "base/vec.h"
#include "capture/ordered.h"
#include "capture/writer.h"

enum { ROWS = 150000 };

static struct kt_call call_number(int64_t number)
{
	uint64_t seed = (uint64_t)number;
	struct kt_call call = kt_call_null;
	call.correlation_id = number;
	call.start_ns = number * 10 + unit_between(&seed, 0, number % 1000 ? 50 : 900000);
	call.end_ns = call.start_ns + unit_between(&seed, 0, 500);
	return call;
}

static void write_calls(const char *path, int64_t count, bool finish)
{
	KT_AUTO(kt_writer_drop) struct kt_writer *writer = NULL;
	unlink(path);
	assert_ok(kt_writer_open(path, KT_WRITE_LIVE, &writer, &unit_error));
	for (int64_t i = 0; i < count; i++) {
		struct kt_call call = call_number(i);
		assert_ok(kt_writer_add(writer, KT_TABLE_calls, &call, &unit_error));
		if (i % 10000 == 9999)
			assert_ok(kt_writer_flush(writer, &unit_error));
	}
	if (finish)
		assert_ok(kt_writer_finish(writer, &unit_error));
}

static void an_unfinished_file_holds_what_was_flushed(void **state)
{
	(void)state;
	KT_AUTO(kt_temporary_drop) char *path = NULL;
	assert_ok(kt_temporary_create(&path, &unit_error));
	write_calls(path, ROWS + 5, false);

	KT_AUTO(kt_capture_drop) struct kt_capture *capture = NULL;
	KT_AUTO(kt_vec_free) KT_VEC(struct kt_call) calls = { 0 };
	assert_ok(kt_capture_open(path, &capture, &unit_error));
	assert_ok(kt_scan_load(capture, KT_TABLE_calls, &calls, &unit_error));
	assert_false(kt_capture_health(capture)->finished);
	assert_int_equal(calls.count, ROWS);
	for (size_t i = 0; i < calls.count; i++) {
		struct kt_call wanted = call_number((int64_t)i);
		assert_memory_equal(&calls.items[i], &wanted, sizeof wanted);
	}
}

static void ordered_rows_come_by_start_and_stay_whole(void **state)
{
	(void)state;
	KT_AUTO(kt_temporary_drop) char *path = NULL;
	assert_ok(kt_temporary_create(&path, &unit_error));
	write_calls(path, ROWS, true);

	KT_AUTO(kt_capture_drop) struct kt_capture *capture = NULL;
	assert_ok(kt_capture_open(path, &capture, &unit_error));
	assert_true(kt_capture_health(capture)->finished);
	KT_AUTO(kt_ordered_drop) struct kt_ordered *ordered = NULL;
	assert_ok(kt_ordered_open(capture, KT_TABLE_calls, KT_ALL_COLUMNS, &ordered, &unit_error));
	struct kt_call last = kt_call_null;
	size_t rows = 0;
	for (struct kt_batch batch = { .rows = 1 }; batch.rows; rows += batch.rows) {
		assert_ok(kt_ordered_next(ordered, &batch, &unit_error));
		for (size_t row = 0; row < batch.rows; row++) {
			struct kt_call call = call_number(batch.calls.correlation_id[row]);
			assert_int_equal(batch.calls.start_ns[row], call.start_ns);
			assert_int_equal(batch.calls.end_ns[row], call.end_ns);
			assert_true(call.start_ns > last.start_ns ||
				    (call.start_ns == last.start_ns &&
				     call.correlation_id > last.correlation_id));
			last = call;
		}
	}
	assert_int_equal(rows, ROWS);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(an_unfinished_file_holds_what_was_flushed),
		cmocka_unit_test(ordered_rows_come_by_start_and_stay_whole),
	};
	return cmocka_run_group_tests(tests, NULL, NULL);
}
