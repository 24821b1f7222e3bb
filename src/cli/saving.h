/* What the commands that write a file share: opening it, and saying what was saved. */
#pragma once

#include "base/text.h"
#include "record/output_file.h"
#include "record/recorder.h"

/* output_file_open(), but it says if the file had to get another name. Returns 0, or an exit status, having
 * said why. */
int open_output_file(struct output_file *file, const char *path);

/* Prints the line that ends a recording: calls, events, losses, size, and what to run next. */
void say_saved(const struct recorder_totals *totals, const char *path, const char *cure_for_loss);
/* Says nothing if there are none. */
void say_hist_drops(uint64_t dropped);
