/*
 * Writes events as the pages of the kernel's ring buffer, which is what trace_pipe_raw and a trace.dat hold.
 * Functions get made-up addresses, because the real addresses of several processes would collide.
 */
#pragma once

#include "read/event.h"
#include "read/trace.h"
#include "views/output.h"

#include <stdio.h>

/* An export has pages of this size. Those of a pipe can have up to SUB_BUFFER_MAX_BYTES. */
#define KERNEL_PAGE_BYTES 4096

/*
 * With `is_export`, events carry their printed text too, since libtraceevent misprints negative and real
 * numbers and escapes nothing; exits carry their results, if the trace was recorded with those; and a marker
 * follows each exit whose duration is not exact.
 */
struct sink *kernel_pages_create(struct trace *trace, struct output *output, size_t page_bytes,
                                 bool is_export);
void kernel_pages_destroy(struct sink *sink);

/* A loss is noted in the page of the next record. If no record has followed the last loss, this adds a marker
 * to carry it. */
void kernel_pages_add_last_loss(struct sink *sink, uint64_t ticks);
/* Adds a marker that gives the quality of the whole trace, unless the trace is exact. */
void kernel_pages_add_quality(struct sink *sink, uint64_t ticks, struct mark mark);
/* Ends the page that is being filled, if there is one. */
void kernel_pages_flush(struct sink *sink);

/* Prints the names of the made-up addresses, as /proc/kallsyms would. */
void kernel_symbols_print(struct symbols *symbols, FILE *out);
/* The function that such an address lies in. For any other address, it is not below the symbols' `id_limit`.
 */
uint64_t kernel_function_at(uint64_t address);
