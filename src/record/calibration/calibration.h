/* Measures what the hooks add to a call, by tracing a small program as a recording was traced. */
#pragma once

#include "base/error.h"
#include "format/format.h"
#include "shm/live_instance.h"

/*
 * Fills in the costs of the ways of recording that `recorded` has used, and zeroes the others. All are zero
 * if it has too few calls for that to matter, or no times to correct. It takes some milliseconds, and starts
 * a child, so call it once the recorded program has ended.
 */
int calibrate(const struct live_instance *recorded, struct file_calibration *calibration,
              struct error *error);
