/* A summary for a terminal, and what its sections share. They choose and format, and read no rows.
 */
#pragma once

#include <stdio.h>

#include "analyze/summary.h"
#include "base/text.h"

struct kt_report {
	FILE *stream;
	const struct kt_summary *summary;
	const char *path; /* of the capture; NULL if it was made from other files */
	bool path_is_default;
	bool all;	 /* every row, rather than one screen */
	size_t top;	 /* rows in each table; 0 for those that suit a screen */
	uint64_t chosen; /* a bit for each section to print; 0 for all */
	bool tight;	 /* the screen is too full, so this section should say less */
};

typedef enum kt_status kt_report_section(const struct kt_report *report, struct kt_error *err);

#define SECTION(name) kt_report_section kt_report_##name;
#include "report/sections.def"
#undef SECTION

extern const char *const kt_report_section_names[]; /* ends in NULL */

kt_report_section kt_report_text; /* every section */
kt_report_section kt_report_csv;

/* Whether the tables are of the steady steps. */
bool kt_report_is_per_step(const struct kt_report *report);
/* How many of a table's rows to print, where `most` suit a screen that has room. */
size_t kt_report_rows(const struct kt_report *report, size_t count, size_t most);
/* Every table has four columns of figures, a time and its share first, and then a name. */
void kt_report_heading(const struct kt_report *report, const char *time, const char *count,
		       const char *other, const char *name);
/* Prints a row up to its name. A `count` of KT_NULL is left blank. */
void kt_report_figures(const struct kt_report *report, int64_t ns, struct kt_label share,
		       int64_t count, int64_t other_ns);
/* The same with a mark of one column after the time. */
void kt_report_marked_figures(FILE *stream, int64_t ns, const char *mark, struct kt_label share,
			      int64_t count, int64_t other_ns);
/* A count over that many steps, as one for each. */
struct kt_label kt_report_step_count(int64_t count, int64_t steps);
/* The same as kt_report_figures for a total and a count over that many steps. */
void kt_report_step_figures(const struct kt_report *report, int64_t total_ns, int64_t whole_ns,
			    int64_t count, int64_t steps);
/* Ends a table of which rows were left out. */
void kt_report_rest(const struct kt_report *report, size_t left);
/* "-" for KT_NULL. */
struct kt_label kt_report_duration(int64_t ns);
/* "41%", "0.3%", "<0.1%"; "-" if the whole is not positive. */
struct kt_label kt_report_share(double part, double whole);
/* Prints escaped and wrapped, `lead` before the first line and as many spaces before the others. */
KT_MUST_CHECK KT_PRINTF(4) enum kt_status
	kt_report_paragraph(FILE *stream, const char *lead, struct kt_error *err,
			    const char *format, ...);
