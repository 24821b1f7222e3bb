/* What subject.c does, for calibration.c to time. */
#pragma once

#define CALIBRATION_ROUNDS 21
/* Each round calls each kind of work this many times in a row. */
#define CALIBRATION_REPEATS 100
#define CALIBRATION_KINDS 3
