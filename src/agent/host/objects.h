/*
 * Keeps up with the program's executable and libraries: has the collector plan each one, applies
 * its patches, and numbers the functions of those built with -finstrument-functions.
 *
 * A library is patched as the loader maps it, so before any thread can be running its code.
 */
#pragma once

#include <link.h>

#include "agent/host/host.h"

struct kt_loaded {
	uintptr_t bias, start, end;
	uintptr_t code; /* its first executable segment */
	const ElfW(Phdr) * segments;
	size_t segment_count;
};

bool kt_loaded_find(uintptr_t address, struct kt_loaded *loaded);

void kt_objects_refresh(void);

enum { KT_NUMBER_SLOTS = 1 << 21 };

/* A hash table that is read without a lock. A number of 0 is one that must be asked for again. */
extern struct kt_number_slot {
	_Atomic uintptr_t address;
	_Atomic uint32_t number;
} kt_numbers[KT_NUMBER_SLOTS];

static inline struct kt_number_slot *kt_number_slot(uintptr_t address)
{
	for (size_t at = address >> 4 ^ address >> 25;; at++) {
		struct kt_number_slot *slot = &kt_numbers[at % KT_NUMBER_SLOTS];
		uintptr_t held = atomic_load_explicit(&slot->address, memory_order_acquire);
		if (__builtin_expect(held == address, 1) || !held)
			return slot;
	}
}

uint32_t kt_function_number_slowly(uintptr_t address);

/* An enum kt_function_number, or the number of a function that is to be recorded. */
static inline uint32_t kt_function_number(uintptr_t address)
{
	const struct kt_number_slot *slot = kt_number_slot(address);
	uint32_t number = slot->address == address ? slot->number : 0;
	return __builtin_expect(number, 1) ? number : kt_function_number_slowly(address);
}

/* patch.c. Returns false with errno set. *stubs and *stub_bytes are what it mapped. */
bool kt_patch(const struct kt_loaded *object, const struct kt_wire_plan *plan, void **stubs,
	      size_t *stub_bytes);
