/* What reads and writes each control file. */
#pragma once

#include "control/files.h"

typedef int handler(const struct request *request);

/* setting_files.c */
handler read_available_tracers, read_tracer, write_tracer, read_clock, write_clock;
handler read_on, write_on, read_depth, write_depth, read_thresh, write_thresh;
handler read_buffer_size, write_buffer_size, read_cpumask, write_cpumask, read_pids, write_pids;

/* Digits alone, and at most a newline: what the kernel's files take for a number. */
int take_number(const struct request *request, uint64_t most, const char *expected, uint64_t *number);

/* options.c */
handler read_options, write_options, read_option, write_option;

/* function_files.c */
handler read_available_functions, read_enabled_functions, read_kallsyms, read_globs, write_globs;

/* profile_files.c */
handler read_profiling, write_profiling, read_profile;

/* event_files.c */
handler read_available_events, read_set_event, write_set_event, read_enable, write_enable;
handler read_filter, write_filter, read_format, read_id, read_builtin_format, read_builtin_id, read_header;

/* buffer_files.c */
handler read_trace, write_trace, write_marker, read_stats, read_cmdlines, read_error_log, write_error_log,
    read_nothing;
