/*
 * Observing origins slows the steps in which it goes on. Where that can explain why a step took
 * longer than its unobserved neighbours, one of those stands in for it.
 */
#pragma once

#include "analyze/step.h"

/* `steps` are in order. Each has its stand-in, or else itself, at its own place in `out`. */
KT_MUST_CHECK enum kt_status kt_steps_find_stand_ins(const kt_step_list *steps, kt_step_list *out,
						     struct kt_error *err);
