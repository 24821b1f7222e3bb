/*
 * A private instance of the kernel's tracing. Its name contains its owner's pid, so that a later run can
 * remove it if the owner is killed.
 */
#pragma once

#include "base/error.h"
#include "base/memory.h"
#include "clock/clock.h"

struct kernel_instance {
    struct tracefs_instance *handle;
    ARRAY(int) pipes; /* each CPU's trace_pipe_raw; -1 for one that is offline */
    struct kbuffer *decoder;
    void *page;
};

/* Creates the instance, with tracing_on 0. Call kernel_instance_deinit() even if this fails. */
int kernel_instance_init(struct kernel_instance *instance, uint32_t cpus, struct clock_plan clock,
                         struct error *error);
void kernel_instance_deinit(struct kernel_instance *instance);

/* Removes the instances whose owners no longer exist. */
void kernel_instances_sweep(void);

/*
 * These write to a file of the instance, as the shell's ">" and ">>" do. The error has the file's name and
 * the kernel's reason.
 */
int kernel_instance_write(struct kernel_instance *instance, const char *file, const char *text,
                          struct error *error);
int kernel_instance_append(struct kernel_instance *instance, const char *file, const char *text,
                           struct error *error);

/* A change of tracer empties the kernel's buffers. */
int kernel_instance_set_tracer(struct kernel_instance *instance, const char *tracer, struct error *error);

/*
 * `lost` is how many records were lost just before this one. It is 1 if the kernel reports a loss with no
 * count.
 */
typedef void kernel_record_callback(void *context, uint32_t cpu, uint64_t time, struct span raw,
                                    uint64_t lost);
/* Reads each CPU's records, to the end of the page that passes `until`. */
void kernel_instance_read(struct kernel_instance *instance, uint64_t until, kernel_record_callback *take,
                          void *context);
