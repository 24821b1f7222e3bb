/* Opens any input as a trace: a .trail file, a trace.dat or ftrace's text, each perhaps under gzip. */
#pragma once

#include "read/replay.h"

/* "-" is standard input. */
int input_open(struct trace *trace, const char *path, struct error *error);

/* From now on, an input that has to be copied or converted reports its bytes so far, with a total of 0. */
void input_report_progress(progress_callback *progress);
