/* Turns the suspends and the steps of the wall clock that a trail has logged into a file's epochs. */
#pragma once

#include "format/format.h"

/*
 * Gives the next epoch that the trace buffer's records can be in, and returns whether there is one yet.
 * `seen` starts at 0.
 */
bool epochs_next(const struct steady_clock *clock, const struct buffer_place *buffer, uint64_t *seen,
                 struct file_epoch *epoch);
