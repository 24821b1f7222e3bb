/* What a program can ask of libsuspend.so. Each ends it with status 77 if the system cannot mock that. */
#pragma once

#include <stdint.h>

/* Takes that long. The TSC runs on, CLOCK_MONOTONIC stands still, and whoever reads a clock is frozen. */
void mock_suspend(int64_t ns);
/* The calling thread's TSC starts again from zero. */
void mock_reset_tsc(void);
/* As settimeofday() would. */
void mock_step_wall_clock(int64_t ns);
