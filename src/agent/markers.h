/* The program's own annotations, whichever library it makes them through. A domain may be NULL. */
#pragma once

#include <stdint.h>

/* Both return the depth, from 0, of the marker begun or ended; -1 if there was none to end. */
int kt_marker_push(const char *domain, const char *name);
int kt_marker_pop(const char *domain);

void kt_marker_mark(const char *domain, const char *name);

/* A range may end on another thread, and need not nest. */
uint64_t kt_marker_start(const char *domain, const char *name);
void kt_marker_end(uint64_t id);

/* Told of markers, on the calling thread, while the marker is open. It must last for ever. */
struct kt_marker_watcher {
	void (*pushed)(const char *name, int depth);
	void (*popping)(int depth);
	void (*started)(const char *name, uint64_t id); /* these two may be NULL */
	void (*ending)(uint64_t id);
	struct kt_marker_watcher *next;
};

void kt_marker_watch(struct kt_marker_watcher *watcher);
