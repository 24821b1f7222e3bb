/* Describes one of the recordings in a merged trace. */
#pragma once

#include "read/trace.h"

/* "east: ./shop (exited with status 3)". It is safe to print, and the caller frees it. */
char *recording_text(const struct trace_recording *recording);
