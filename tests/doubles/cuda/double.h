/* What a program can make the double of CUDA and CUPTI do. */
#pragma once

#include <stddef.h>
#include <stdint.h>

void double_start(void);
/* Numbers calls that leave no record. */
void double_take_buffer_for(int launch); /* 1 is the next */
void double_skip_calls(uint32_t count);
/* Launches a kernel, named by the way it is traced unless DOUBLE_NAMES is set. It has no times if
 * `duration_ns` is negative.
 */
void double_launch(int64_t duration_ns);
/* Records an event on a stream, makes the next stream wait for it, and waits for that one. Streams
 * from 100 are being captured. */
void double_wait_across(uintptr_t stream);
void double_launch_graph(uint32_t graph, uint32_t node_count);
/* Each launches a kernel and a graph of three, and waits 10 ms, through the driver's own entries.
 */
void double_steps(int count);
int double_finalize_count(void);
/* From now on no kernel gets its times, and every wait returns the error. */
void double_fault(int error);
/* From now on no flush returns, as during a blocking copy. */
void double_hold_driver(void);
/* The same, and returns once one has begun. */
void double_await_held_flush(void);
/* Waits for the default stream, on which the kernels are. */
void double_synchronize(void);
void double_copy_from(int memory_kind);
/* Announces the first 64 KiB of that file as a module. */
void double_load_cubin(const char *path);
/* pc_sampling.c. While sampling runs, each launch adds a sample for each millisecond that it takes,
 * and one more, to each of these: "OFFSET:REASON,..." in the kernel of the latest cubin. */
void double_stall_at(const char *given);
void double_note_cubin(const void *cubin, size_t bytes);
void double_note_launch(const char *kernel, int64_t duration_ns);
void double_await_pc_sampling(int wanted);
void double_make_context(void);
/* Begins or ends a capture into a graph, during which a switch of sampling aborts. With 2, it
 * begins by the call of CUDA 10.0. */
void double_capture(int begins);
extern _Atomic int double_capturing;
void double_incomplete_record(void);
/* As CUPTI does after a fatal error; any later flush aborts the program. */
void double_shut_down(void);
void double_use_device(uint32_t ordinal);
void double_name_kernels(const char *name);
