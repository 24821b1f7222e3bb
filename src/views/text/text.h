/* Prints a trace as ftrace's text, which it matches column for column. */
#pragma once

#include "read/narrow.h"
#include "views/output.h"

/* Prints the header, the records, and where each thread was if the program did not end by itself. */
void text_report(struct trace *trace, struct narrowing *narrowing, uint64_t options, struct output *output,
                 progress_callback *progress);
/* In a stretch that takes more than `most_lines` when folded, calls with less than `min_share` of its time
 * are summed up, and their callees are only counted. */
struct text_folding {
    double min_share; /* from 0 to 1 */
    size_t most_lines;
};

#define DEFAULT_FOLDING ((struct text_folding){0.01, 200})

/* As text_report(), with repeated calls as one line that has their count and their total time. */
void text_report_folded(struct trace *trace, struct narrowing *narrowing, uint64_t options,
                        struct text_folding folding, struct output *output, progress_callback *progress);

/* Prints a line for each move of a function to another level. */
void text_steps(struct trace *trace, struct output *output);

/* Prints the records alone, as trace_pipe does. */
struct sink *text_sink_create(struct trace *trace, uint64_t options, struct output *output);
void text_sink_destroy(struct sink *sink);
