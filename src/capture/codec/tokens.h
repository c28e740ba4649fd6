/*
 * Splits a number into a token, one byte that gives its sign and rough size and that is worth
 * entropy coding, and its remaining low bits, which are noise and are stored as they are.
 *
 * `shift` more low bits count as noise. It scales the numbers of each group of rows to about the
 * same size, so that one Huffman table suits them all.
 */
#pragma once

#include <stddef.h>
#include <stdint.h>

enum { KT_MOST_SHIFT = 60 };

/* Call it before the others; any thread may, at any time. */
void kt_tokens_prepare(void);

struct kt_bits {
	uint8_t *data; /* 8 bytes past the last bit must be accessible */
	size_t size;   /* reading: in bytes, without those */
	uint64_t at;   /* in bits; reading past the end gives nonsense, and leaves this beyond it */
};

/* Writes up to 64 bits a number. The byte at `at` must be zero above that bit. */
void kt_tokens_split(const int64_t *numbers, size_t count, unsigned shift, uint8_t *tokens,
		     struct kt_bits *bits);
void kt_tokens_join(const uint8_t *tokens, size_t count, unsigned shift, struct kt_bits *bits,
		    int64_t *numbers);
