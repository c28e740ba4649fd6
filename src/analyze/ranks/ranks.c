#include "analyze/ranks/ranks.h"

#include <string.h>

void kt_ranks_free(struct kt_ranks *ranks)
{
	kt_vec_free(&ranks->rows);
	for (size_t i = 0; i < KT_JOB_TOTALS; i++)
		kt_tallies_free(&ranks->merged_totals[i]);
	kt_matched_free(&ranks->matched);
	kt_pool_free(&ranks->texts);
}

enum kt_status kt_ranks_cell(struct kt_ranks *ranks, const char *text, int64_t *cell,
			     struct kt_error *err)
{
	*cell = KT_NULL;
	if (!text || !*text)
		return KT_OK;
	uint32_t number;
	KT_TRY(kt_pool_add(&ranks->texts, text, strlen(text), &number, err));
	*cell = number;
	return KT_OK;
}

bool kt_rank_is(const struct kt_ranks *ranks, const struct kt_rank *row, const char *state)
{
	return strcmp(kt_ranks_text(ranks, row->state) ?: "", state) == 0;
}
