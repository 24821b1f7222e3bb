/* Prints a table as the kernel's `hist` file does, column for column. */
#pragma once

#include "event/hist/rows.h"

#include <stdio.h>

/* The rows must have been sorted. */
void hist_print(const struct hist_rows *rows, struct hist_namer *namer, FILE *out);

/* A line of the file `trigger`. */
void hist_print_trigger(struct span trigger, struct span filter, bool is_paused, FILE *out);
