/* Fuzzed inputs are short, so a build for fuzzing cuts its work into pieces that they can fill. */
#pragma once

#ifdef KT_FUZZING
#define KT_UNLESS_FUZZING(usual, small) (small)
#else
#define KT_UNLESS_FUZZING(usual, small) (usual)
#endif
