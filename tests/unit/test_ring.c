#include "unit.h"

#include <pthread.h>
#include <sched.h>
#include <string.h>

#include "base/scope.h"
#include "wire/ring.h"

enum { BYTES = KT_RING_LEAST_BYTES, RECORDS = 30000 };

static uint64_t copy[KT_RECORD_MOST_BYTES / 8];

static struct kt_ring *new_ring(void)
{
	struct kt_ring *ring = aligned_alloc(128, sizeof *ring + BYTES);
	if (!ring)
		abort();
	memset(ring, 0, sizeof *ring + BYTES);
	return ring;
}

static void *write_records(void *ring)
{
	struct kt_ring_writer writer = { ring, BYTES };
	uint64_t seed = 1;
	for (uint32_t number = 0; number < RECORDS; number++) {
		size_t words = (size_t)unit_between(&seed, 1, number % 50 ? 8 : BYTES / 32);
		uint64_t *room;
		while (!(room = kt_ring_reserve(&writer, words * 8)))
			if (!kt_ring_make_room(&writer, words * 8))
				sched_yield();
		memcpy(room, &(struct kt_wire_head){ 1, (uint16_t)words, number }, 8);
		for (size_t word = 1; word < words; word++)
			room[word] = number;
		kt_ring_commit(&writer, words * 8);
	}
	return NULL;
}

static void records_arrive_whole_and_in_order(void **state)
{
	(void)state;
	KT_AUTOFREE struct kt_ring *ring = new_ring();
	struct kt_ring_reader reader = { ring, BYTES };
	pthread_t thread;
	assert_int_equal(pthread_create(&thread, NULL, write_records, ring), 0);
	for (uint32_t next = 0; next < RECORDS; sched_yield()) {
		bool damaged;
		size_t words = kt_ring_take(&reader, copy, &damaged) / 8;
		assert_false(damaged);
		for (size_t at = 0; at < words;) {
			const struct kt_wire_head *head = (const void *)&copy[at];
			for (size_t word = 1; head->kind && word < head->words; word++)
				assert_int_equal(copy[at + word], next);
			if (head->kind)
				assert_int_equal(head->value, next++);
			at += head->words;
		}
	}
	pthread_join(thread, NULL);
}

static void any_contents_give_only_lengths_that_fit(void **state)
{
	(void)state;
	KT_AUTOFREE struct kt_ring *ring = new_ring();
	struct kt_ring_reader reader = { ring, BYTES };
	size_t damages = 0, records = 0;
	for (uint64_t round = 0, seed = 2; round < 2000; round++) {
		for (size_t at = 0; at < BYTES; at += 8)
			memcpy(ring->data + at,
			       &(struct kt_wire_head){ 1, (uint16_t)unit_between(&seed, 0, 40) },
			       8);
		ring->head = round % 5
				     ? reader.tail + (uint64_t)unit_between(&seed, 0, BYTES / 8) * 8
				     : unit_random(&seed);
		bool damaged;
		size_t words = kt_ring_take(&reader, copy, &damaged) / 8, at = 0;
		for (; at < words; records++) {
			const struct kt_wire_head *head = (const void *)&copy[at];
			assert_int_not_equal(head->words, 0);
			at += head->words;
		}
		assert_int_equal(at, words);
		damages += damaged;
	}
	assert_true(damages > 100 && records > 100);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(records_arrive_whole_and_in_order),
		cmocka_unit_test(any_contents_give_only_lengths_that_fit),
	};
	return cmocka_run_group_tests(tests, NULL, NULL);
}
