/*
 * Ranges for `kerntap record --pmc ... --range-replay`, which runs the GPU work between these two
 * calls again for each pass of counters, and then leaves memory as the program's own run left it.
 * As with <kerntap/annotate.h>, there is no library to link, and without that option they do
 * nothing.
 *
 *	kerntap_replay_begin("step");
 *	... launches ...
 *	kerntap_replay_end();
 *
 * A range belongs to the thread that began it, and ranges do not nest. What became of each is in
 * the capture's table `replays`.
 */
#ifndef KERNTAP_REPLAY_H
#define KERNTAP_REPLAY_H

#include <kerntap/annotate.h>

/* Returns 0, or -1 if this thread has a range open, which then stays open. The name is copied. */
KERNTAP_INLINE int kerntap_replay_begin(const char *name)
{
	return KERNTAP_HAS(replay_begin) ? kerntap_find_hooks()->replay_begin(name) : 0;
}

/* Waits for the range's work and replays it. Returns 0, even if the range could not be replayed,
 * or -1 if this thread has none open. */
KERNTAP_INLINE int kerntap_replay_end(void)
{
	return KERNTAP_HAS(replay_end) ? kerntap_find_hooks()->replay_end() : 0;
}

#endif
