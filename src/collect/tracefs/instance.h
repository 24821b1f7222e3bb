/* A private instance of the kernel's tracing. Its name has its owner's pid, so that a later run can remove
 * it. */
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

/* It starts with tracing_on 0. */
int kernel_instance_init(struct kernel_instance *instance, uint32_t cpus, struct clock_plan clock,
                         struct error *error);
void kernel_instance_deinit(struct kernel_instance *instance);

/* Removes those whose owners were killed. */
void kernel_instances_sweep(void);

/* ">" or ">>". Each returns 0, or fails with the file's name and the kernel's reason. */
int kernel_instance_write(struct kernel_instance *instance, const char *file, const char *text,
                          struct error *error);
int kernel_instance_append(struct kernel_instance *instance, const char *file, const char *text,
                           struct error *error);

/* It empties the buffers. */
int kernel_instance_set_tracer(struct kernel_instance *instance, const char *tracer, struct error *error);

/* `lost` came before the record; at least 1, if the kernel does not say how many. */
typedef void kernel_record_callback(void *context, uint32_t cpu, uint64_t time, struct span raw,
                                    uint64_t lost);
/* Reads each CPU's records, to the end of the page that passes `until`. */
void kernel_instance_read(struct kernel_instance *instance, uint64_t until, kernel_record_callback *take,
                          void *context);
