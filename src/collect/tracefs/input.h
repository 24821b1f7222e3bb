/* Feeds the kernel's own events, its function graph and the wakeup tracers, from a private instance. */
#pragma once

#include "base/error.h"
#include "collect/intake.h"

struct kernel_input;

struct kernel_input *kernel_input_create(struct intake *intake, struct error *error);
void kernel_input_destroy(struct kernel_input *kernel);

/* Takes the trail's settings. On failure, the rest of them are in force. */
int kernel_input_apply(struct kernel_input *kernel, struct error *error);
/* From now on: the process's threads, and whatever they start. */
void kernel_input_follow(struct kernel_input *kernel, uint32_t pid);
/* Moves what has arrived to the intake. */
void kernel_input_drain(struct kernel_input *kernel, uint64_t until);
