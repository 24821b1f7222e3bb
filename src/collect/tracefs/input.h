/*
 * The event collector's input from a private tracefs instance: the kernel's events, its function graph, and
 * what the wakeup tracers need.
 */
#pragma once

#include "base/error.h"
#include "collect/pipeline.h"

struct kernel_input;

/* On failure, it returns NULL with errno set. */
struct kernel_input *kernel_input_create(struct pipeline *pipeline, struct error *error);
void kernel_input_destroy(struct kernel_input *kernel);

/* Applies the instance's current settings. If one of them fails, the others still take effect. */
int kernel_input_apply(struct kernel_input *kernel, struct error *error);
/* Starts to follow the process's threads, and all that they start from now on. */
void kernel_input_follow(struct kernel_input *kernel, uint32_t pid);
/* Moves the records in the kernel's buffers to the pipeline's queue. */
void kernel_input_drain(struct kernel_input *kernel, uint64_t until);
