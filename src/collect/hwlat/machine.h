/* What the machine can tell of its own stalls. */
#pragma once

#include "base/base.h"

/* Tries out the interrupt detector of arch/cpu.h. */
bool machine_has_interrupt_detector(void);
/* Whether a thread's CPU time includes the interrupts that it suffers. */
bool machine_charges_interrupts(void);

/* Time that a hypervisor took from the CPU, in all; it moves in steps of a clock tick. -1 if it is not known.
 */
int64_t machine_steal_us(unsigned cpu);

/* A descriptor for machine_smis(), or -1. It takes an Intel CPU, the module msr, and root. */
int machine_open_smis(unsigned cpu);
uint64_t machine_smis(int fd);
