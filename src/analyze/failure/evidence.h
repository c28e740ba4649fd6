/* The small tables that tell how a run ended, and what the explanations of this folder share. */
#pragma once

#include "analyze/failure/failure.h"
#include "analyze/ranks/rank_map.h"
#include "analyze/steps.h"
#include "base/clock.h"
#include "base/strings.h"
#include "base/text.h"

#define KT_LONGEST_EXIT_NS (30 * KT_SECOND) /* after the error that causes it */

struct kt_evidence { /* set the first three members, and zero the rest */
	struct kt_run *run;
	const struct kt_steps *steps;
	struct kt_failure *failure;

	const struct kt_capture *capture;
	bool watched; /* its recorder wrote down errors and stalls */
	struct kt_rank_map ranks;
	KT_VEC(struct kt_incident) incidents;
	KT_VEC(struct kt_pending) pending;
	KT_VEC(struct kt_thread_state) threads;
	struct kt_map pending_firsts, threads_firsts;
};

KT_MUST_CHECK enum kt_status kt_evidence_read(struct kt_evidence *evidence, struct kt_error *err);
void kt_evidence_free(struct kt_evidence *evidence);

static inline const char *kt_evidence_text(const struct kt_evidence *evidence, int64_t cell)
{
	return kt_capture_text(evidence->capture, cell);
}

/* By kt_text_matches. */
bool kt_evidence_is(const struct kt_evidence *evidence, int64_t cell, const char *pattern);

/* Where an incident's rows begin, by one of the two maps; past any end if it has none. */
size_t kt_evidence_first_row(const struct kt_map *firsts, const struct kt_incident *incident);

/* The rows of `pending` or of `threads` that belong to an incident. They adjoin. */
#define KT_EACH_OF_INCIDENT(row, rows, incident)                                                \
	for (size_t row##_at = kt_evidence_first_row(&rows##_firsts, incident), row##_once = 1; \
	     row##_once && row##_at < (rows).count; row##_once = 0)                             \
		for (const __typeof__(*(rows).items) *row = (rows).items + row##_at;            \
		     row < (rows).items + (rows).count && row->pid == (incident)->pid &&        \
		     row->time_ns == (incident)->end_ns;                                        \
		     row++)

/* NULL unless the process was seen to end. */
const struct kt_process *kt_evidence_ended(const struct kt_evidence *evidence, int64_t pid);
/* It ended, and not with status 0. */
bool kt_evidence_failed(const struct kt_evidence *evidence, int64_t pid);
int64_t kt_evidence_rank(const struct kt_evidence *evidence, int64_t pid);
/* The stall that the process was last in, unless it went on or ended well. */
const struct kt_incident *kt_evidence_stall(const struct kt_evidence *evidence, int64_t pid);
/* How long that is known to have lasted. */
int64_t kt_evidence_stall_ns(const struct kt_evidence *evidence, const struct kt_incident *stall);
/* With KT_NULL for a `tid`, the thread that says most about what the process was doing. */
const struct kt_thread_state *kt_evidence_thread(const struct kt_evidence *evidence,
						 const struct kt_incident *incident, int64_t tid);

/* "is" while the run goes on, and else "was"; or their plurals. */
static inline const char *kt_evidence_verb(const struct kt_evidence *evidence, bool plural)
{
	if (evidence->run->health.recording)
		return plural ? "are" : "is";
	return plural ? "were" : "was";
}

/* "Rank 2", "Process 1361" or "The program". */
struct kt_label kt_evidence_who(const struct kt_evidence *evidence, int64_t pid);
/* "4.21 s into the run" */
struct kt_label kt_evidence_when(const struct kt_evidence *evidence, int64_t time_ns);
/* Appends "asleep in read, called from load (data.py:8)" or the like. */
void kt_evidence_doing(const struct kt_evidence *evidence, const struct kt_thread_state *thread,
		       struct kt_buffer *out);
/* Begins the failure, with the thread's stack and line unless that is NULL. */
KT_MUST_CHECK enum kt_status kt_evidence_begin(struct kt_evidence *evidence, const char *kind,
					       int64_t pid, int64_t time_ns,
					       const struct kt_thread_state *thread,
					       struct kt_error *err);
/* Adds the buffer as a paragraph. */
KT_MUST_CHECK enum kt_status kt_evidence_say(struct kt_evidence *evidence,
					     const struct kt_buffer *text, struct kt_error *err);
/* Corrects the reason of the losses whose own matches the pattern. */
void kt_evidence_reword(struct kt_evidence *evidence, const char *pattern, const char *reason);

/* suspects.c */
struct kt_candidate { /* a dispatch of the failure's process */
	int64_t name, correlation_id, dispatch_id, graph_id;
};
typedef KT_VEC(struct kt_candidate) kt_candidates;

/* They come in order of launch. With `by_likelihood` they are reordered, by the failure's kind and
 * error. */
KT_MUST_CHECK enum kt_status kt_suspects_name(struct kt_evidence *evidence,
					      kt_candidates *candidates, bool by_likelihood,
					      struct kt_error *err);
/* Appends "gather_kernel (aten::index_select, train.py:16)". */
void kt_suspect_describe(const struct kt_suspect *suspect, struct kt_buffer *out);

/* Each leaves the failure without a kind if it finds none. */
typedef enum kt_status kt_explanation(struct kt_evidence *evidence, struct kt_error *err);
kt_explanation kt_explain_fault, kt_explain_crash, kt_explain_lost_rank, kt_explain_collective,
	kt_explain_hang, kt_explain_silence;

/* fault.c: words a failure that has been begun, and whose error is set. `noticed` says how it came
 * to light, as "cudaStreamSynchronize returned cudaErrorAssert". */
KT_MUST_CHECK enum kt_status kt_fault_describe(struct kt_evidence *evidence,
					       kt_candidates *candidates, const char *noticed,
					       struct kt_error *err);

/* unfinished.c: the dispatches that nothing shows to have completed when a call, begun at
 * `failed_ns`, returned a fault at `noticed_ns`. Both are KT_NULL where no errors were recorded;
 * *wait is then the call that came back without its work, or has no name if there is none.
 * `synced_id` is the launch whose wait failed under --sync-launches, or KT_NULL. */
KT_MUST_CHECK enum kt_status kt_unfinished_find(struct kt_evidence *evidence, int64_t pid,
						int64_t failed_ns, int64_t noticed_ns,
						int64_t synced_id, kt_candidates *candidates,
						struct kt_call *wait, struct kt_error *err);
/* The same for a stall's pending work, where the runtime could not say what had finished. */
KT_MUST_CHECK enum kt_status kt_unfinished_among(struct kt_evidence *evidence,
						 const struct kt_incident *stall,
						 kt_candidates *candidates, struct kt_error *err);

/* collective.c: adds the ranks that waited for the failure's own, which has died. */
kt_explanation kt_collective_add_waiters;

/* hang.c: appends "finished no work in its last 6.61 s (killed by SIGKILL)." or the like. */
void kt_hang_add_opening(const struct kt_evidence *evidence, const struct kt_incident *stall,
			 struct kt_buffer *out);

/* An idle server waits in these. */
#define KT_LISTENING_CALLS "*@(recv|probe|bcast|broadcast)*"
