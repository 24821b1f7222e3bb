/* The handlers that read and write the control files, and the helpers that they share. */
#pragma once

#include "control/files/files.h"

typedef int handler(const struct file_request *request);

/* setting_files.c */
handler read_number_setting, write_number_setting;
handler read_available_tracers, read_tracer, write_tracer, read_clock, write_clock;
handler read_on, write_on, read_thresh, write_thresh, read_budget, write_budget;
handler read_cpumask, write_cpumask;

/*
 * Accepts what the kernel's files take for a number: digits, and at most a newline. `expected` describes the
 * valid values in a refusal.
 */
int take_number(const struct file_request *request, uint64_t most, const char *expected, uint64_t *number);
int refuse_text(const struct file_request *request, const char *expected);
int print_number(const struct file_request *request, uint64_t number);

typedef const char *choice_namer(uint32_t choice);
int take_choice(const struct file_request *request, const char *noun, choice_namer *name_of, uint32_t count,
                uint32_t *choice);
int print_choice(const struct file_request *request, choice_namer *name_of, uint32_t count, uint32_t chosen);

/* Masks are in hexadecimal. take_cpumask() refuses one that has a CPU of `limit` or above. */
int take_cpumask(const struct file_request *request, uint32_t limit, uint64_t mask[BUFFER_MAX_CPUS / 64]);
int print_cpumask(const struct file_request *request, const uint64_t mask[BUFFER_MAX_CPUS / 64]);

/* pid_files.c */
handler read_pids, write_pids;

/* readme.c */
handler read_readme;

/* size_files.c */
handler read_buffer_size, write_buffer_size, read_total_size, read_sub_buffer_size, write_sub_buffer_size;

/* tracer_files.c */
handler read_tracer_file, write_tracer_file;

/* snapshot_files.c */
handler read_snapshot, write_snapshot, read_max_latency, write_max_latency;

/* stack_files.c */
handler read_stack_size, write_stack_size, read_stack_trace;

/* From then on, only a stack deeper than `bytes` is kept. */
void forget_deepest_stack(struct trail_header *header, uint64_t bytes);

/* options.c */
handler read_options, write_options, read_option, write_option;

/* function_files.c */
handler read_available_functions, read_enabled_functions, read_kallsyms, read_globs, write_globs;

/* probe_files.c */
handler read_probes, write_probes, read_synthetic_events, write_synthetic_events;

/* span_files.c */
handler read_spans, write_spans;

/* profile_files.c */
handler read_profiling, write_profiling, read_profile;

/* event_files.c */
/* The collector fires its events' triggers some milliseconds late. This waits for those that are due. */
void await_triggers(const struct file_request *request);
handler read_hist;
handler read_available_events, read_set_event, write_set_event, read_enable, write_enable;
handler read_trigger, write_trigger;
handler read_filter, write_filter, read_format, read_id, read_builtin_format, read_builtin_id, read_header;

/* buffer_files.c */
handler read_trace, write_trace, write_marker, read_stats, read_cmdlines, read_error_log, write_error_log,
    read_nothing;

/* Prints the trace buffer that is in view. Without `even_if_empty`, one with no records gives -ENODATA. */
int print_trace(const struct file_request *request, bool even_if_empty);

/* The pattern of the events that a file's directory stands for. The caller frees it. */
char *event_pattern_of(const struct file_request *request);
