#include "analyze/diff/alignment.h"

#include <ctype.h>

#include "model/kernel_kinds.h"

enum {
	MOST_CELLS = 1 << 26, /* a byte each; longer steps are compared by name alone */
	SAME_NAME = 256,      /* the scores of two kernels in one place */
	ALIKE_NAME = 64,
	WORD_SETS = 4,
};

enum move { SKIP_OLD, SKIP_NEW, MATCH };

struct name {
	size_t counts[2];
	bool tiled, is_attention;
	uint64_t words[WORD_SETS]; /* a bit for each of its words */
};

struct stretch { /* of both sequences */
	size_t from[2], to[2];
};

struct aligner {
	KT_VEC(struct name) names;
	KT_VEC(struct kt_piece_of_work *) kernels[2];
	KT_VEC(uint8_t) moves;
	KT_VEC(uint32_t) totals, scores;
	KT_VEC(struct match { size_t at[2]; }) matches; /* the last first */
};

static void aligner_free(struct aligner *aligner)
{
	kt_vec_free(&aligner->names);
	kt_vec_free(&aligner->kernels[0]);
	kt_vec_free(&aligner->kernels[1]);
	kt_vec_free(&aligner->moves);
	kt_vec_free(&aligner->totals);
	kt_vec_free(&aligner->scores);
	kt_vec_free(&aligner->matches);
}

static void describe(struct name *name, const char *text)
{
	name->tiled = kt_name_is_tiled(text);
	name->is_attention = kt_kernel_kind_of(text).class == KT_CLASS_ATTENTION;
	for (; *text; text += *text != 0) {
		uint32_t hash = 0;
		for (; isalpha((unsigned char)*text); text++)
			hash = (hash + (uint8_t)*text) * 0x9e3779b1U;
		if (hash)
			name->words[hash >> 30] |= UINT64_C(1) << (hash >> 24 & 63);
	}
}

/* Whether the old step runs it more often than the new one, for `run` 0; or less, for 1. */
static bool is_surplus(const struct name *name, int run)
{
	return name->counts[run] > name->counts[!run];
}

/* Two matrix kernels are alike whatever they are called; others must share half of their words. */
static uint32_t score(const struct name *old, const struct name *new)
{
	if (old == new)
		return SAME_NAME;
	if (!is_surplus(old, 0) || !is_surplus(new, 1) || old->tiled != new->tiled)
		return 0;
	uint32_t both = 0, either = 0;
	for (int i = 0; i < WORD_SETS; i++) {
		both += (uint32_t)__builtin_popcountll(old->words[i] & new->words[i]);
		either += (uint32_t)__builtin_popcountll(old->words[i] | new->words[i]);
	}
	uint32_t shared = ALIKE_NAME * both / KT_MAX(either, 1);
	if (old->is_attention != new->is_attention) /* which may stand for its products, though */
		return old->tiled;
	return old->tiled ? ALIKE_NAME + shared : 2 * both >= either ? shared : 0;
}

static bool is_dispatch(const struct kt_piece_of_work *piece)
{
	return !piece->is_copy && !piece->carried_over;
}

static enum kt_status count_names(struct aligner *aligner, const struct kt_step_work steps[2],
				  size_t name_count, struct kt_error *err)
{
	KT_TRY(kt_vec_resize(&aligner->names, name_count, err));
	for (int run = 0; run < 2; run++) {
		KT_EACH_ITEM (const struct kt_piece_of_work, piece, &steps[run].pieces) {
			struct name *name = &aligner->names.items[piece->name];
			if (is_dispatch(piece) && !name->counts[run]++)
				describe(name, piece->tally->short_name ?: "");
		}
	}
	return KT_OK;
}

/* A step is a cycle that each run may cut elsewhere, so both begin at a kernel that runs once. */
static enum kt_status list_kernels(struct aligner *aligner, const struct kt_step_work steps[2],
				   struct kt_error *err)
{
	const struct kt_piece_of_work *anchor = NULL;
	KT_EACH_ITEM (const struct kt_piece_of_work, piece, &steps->pieces) {
		const size_t *counts = aligner->names.items[piece->name].counts;
		if (counts[0] == 1 && counts[1] == 1 && (!anchor || piece->ns > anchor->ns))
			anchor = piece;
	}
	for (int run = 0; run < 2; run++) {
		struct kt_piece_of_work *pieces = steps[run].pieces.items;
		size_t first = 0, count = steps[run].pieces.count;
		while (anchor && pieces[first].name != anchor->name)
			first++;
		for (size_t i = first; i < first + count; i++)
			if (is_dispatch(&pieces[i % count]))
				KT_TRY(kt_vec_push(&aligner->kernels[run], &pieces[i % count],
						   err));
	}
	return KT_OK;
}

/* Needleman and Wunsch's alignment, with gaps for free. */
static enum kt_status find_matches(struct aligner *aligner, struct kt_error *err)
{
	size_t rows = aligner->kernels[0].count, columns = aligner->kernels[1].count;
	const struct name *names = aligner->names.items;
	KT_TRY(kt_vec_resize(&aligner->moves, rows * columns, err));
	KT_TRY(kt_vec_resize(&aligner->totals, columns, err));
	KT_TRY(kt_vec_resize(&aligner->scores, aligner->names.count, err));
	for (size_t row = 0; row < rows; row++) {
		const struct name *old = &names[aligner->kernels[0].items[row]->name];
		for (size_t i = 0; i < aligner->names.count; i++)
			aligner->scores.items[i] = names[i].counts[1] ? score(old, &names[i]) : 0;
		uint32_t diagonal = 0, left = 0;
		for (size_t column = 0; column < columns; column++) {
			uint32_t above = aligner->totals.items[column];
			uint32_t matched =
				diagonal +
				aligner->scores.items[aligner->kernels[1].items[column]->name];
			aligner->moves.items[row * columns + column] = matched > KT_MAX(above, left)
									       ? MATCH
								       : above >= left ? SKIP_OLD
										       : SKIP_NEW;
			left = KT_MAX(matched, KT_MAX(above, left));
			aligner->totals.items[column] = left;
			diagonal = above;
		}
	}
	for (size_t row = rows, column = columns; row && column;) {
		enum move move = aligner->moves.items[(row - 1) * columns + column - 1];
		row -= move != SKIP_NEW;
		column -= move != SKIP_OLD;
		if (move == MATCH)
			KT_TRY(kt_vec_push(&aligner->matches, ((struct match){ { row, column } }),
					   err));
	}
	return KT_OK;
}

/*
 * Makes one replacement of a stretch, named after the longest kernel of the run `naming`. A kernel
 * that merely moved is no part of it.
 */
static void replace(const struct aligner *aligner, struct stretch stretch, int naming)
{
	const struct kt_piece_of_work *longest[2] = { 0 };
	for (int run = 0; run < 2; run++) {
		for (size_t i = stretch.from[run]; i < stretch.to[run]; i++) {
			const struct kt_piece_of_work *piece = aligner->kernels[run].items[i];
			if (is_surplus(&aligner->names.items[piece->name], run) &&
			    (!longest[run] || piece->ns > longest[run]->ns))
				longest[run] = piece;
		}
	}
	for (int run = 0; run < 2 && longest[0] && longest[1]; run++) {
		for (size_t i = stretch.from[run]; i < stretch.to[run]; i++) {
			struct kt_piece_of_work *piece = aligner->kernels[run].items[i];
			if (is_surplus(&aligner->names.items[piece->name], run))
				piece->replacement = longest[naming]->name + 1;
		}
	}
}

/*
 * A stretch between two kernels that stayed; `matches` are the alike ones in it, the last first.
 * Where half as many kernels are left, they were fused, and none has a successor of its own.
 */
static void replace_between(const struct aligner *aligner, struct stretch stretch,
			    const struct match *matches, size_t count)
{
	const struct name *names = aligner->names.items;
	bool fused = stretch.to[0] - stretch.from[0] >= 2 * (stretch.to[1] - stretch.from[1]);
	for (size_t i = 0; i < count && !fused; i++) {
		const size_t *at = matches[i].at;
		const struct name *old = &names[aligner->kernels[0].items[at[0]]->name];
		size_t end = at[1] + 1; /* past the kernels that it was split into */
		while (end < stretch.to[1] &&
		       score(old, &names[aligner->kernels[1].items[end]->name]))
			end++;
		replace(aligner,
			(struct stretch){ { at[0] + 1, end }, { stretch.to[0], stretch.to[1] } },
			0);
		replace(aligner, (struct stretch){ { at[0], at[1] }, { at[0] + 1, end } }, 0);
		stretch.to[0] = at[0];
		stretch.to[1] = at[1];
	}
	replace(aligner, stretch, fused);
}

/* Returns how many kernels kept their name and place. */
static size_t mark_replacements(const struct aligner *aligner)
{
	const struct match *matches = aligner->matches.items;
	struct stretch rest = { .to = { aligner->kernels[0].count, aligner->kernels[1].count } };
	size_t kept = 0, first = 0;
	for (size_t i = 0; i < aligner->matches.count; i++) {
		const size_t *at = matches[i].at;
		if (aligner->kernels[0].items[at[0]]->name !=
		    aligner->kernels[1].items[at[1]]->name)
			continue;
		replace_between(
			aligner,
			(struct stretch){ { at[0] + 1, at[1] + 1 }, { rest.to[0], rest.to[1] } },
			matches + first, i - first);
		rest = (struct stretch){ .to = { at[0], at[1] } };
		first = i + 1;
		kept++;
	}
	replace_between(aligner, rest, matches ? matches + first : NULL,
			aligner->matches.count - first);
	return kept;
}

enum kt_status kt_align_steps(struct kt_step_work steps[2], size_t name_count,
			      struct kt_likeness *likeness, struct kt_error *err)
{
	KT_AUTO(aligner_free) struct aligner aligner = { 0 };
	KT_TRY(count_names(&aligner, steps, name_count, err));
	KT_TRY(list_kernels(&aligner, steps, err));
	size_t shared = 0, as_often = 0;
	for (size_t i = 0; i < name_count; i++) {
		const size_t *counts = aligner.names.items[i].counts;
		shared += counts[0] && counts[1];
		as_often += counts[0] && counts[0] == counts[1];
	}
	*likeness = (struct kt_likeness){ .same_length = 2 * as_often > shared };
	size_t old = aligner.kernels[0].count, new = aligner.kernels[1].count;
	if (!old || !new || old * KT_MAX(new, name_count) > MOST_CELLS)
		return KT_OK;
	KT_TRY(find_matches(&aligner, err));
	likeness->same_order = 2 * mark_replacements(&aligner) >= KT_MIN(old, new);
	return KT_OK;
}
