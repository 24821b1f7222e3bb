/*
 * What the machine can report about its own stalls: interrupts, stolen time, and system management interrupts
 * (SMIs).
 */
#pragma once

#include "base/base.h"

/* Tries out the interrupt detector of arch/cpu.h. */
bool machine_has_interrupt_detector(void);
/* Whether the kernel counts the time of an interrupt as CPU time of the thread that it interrupted. */
bool machine_charges_interrupts(void);

/*
 * Returns the total time that a hypervisor has taken from the CPU, which rises in steps of a clock tick, or
 * -ENOENT if /proc/stat does not have it.
 */
int64_t machine_steal_us(unsigned cpu);

/*
 * Returns a descriptor for machine_smis(), or a negative errno. It needs an Intel CPU, the module msr, and
 * root.
 */
int machine_open_smis(unsigned cpu);
/* Returns how many SMIs the CPU has had, or 0 if `fd` is negative or cannot be read. */
uint64_t machine_smis(int fd);
