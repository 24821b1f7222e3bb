/* Prints a trace as ftrace's text, which it matches column for column. */
#pragma once

#include "read/narrow.h"
#include "views/output.h"

/* Prints the header, the records, and where each thread was if the program did not end by itself. */
void text_report(struct trace *trace, struct narrowing *narrowing, uint32_t options, struct output *output,
                 progress_callback *progress);

/* Prints a line for each move of a function to another level. */
void text_steps(struct trace *trace, struct output *output);

/* Prints the records alone, as trace_pipe does. */
struct sink *text_sink_create(struct trace *trace, uint32_t options, struct output *output);
void text_sink_destroy(struct sink *sink);
