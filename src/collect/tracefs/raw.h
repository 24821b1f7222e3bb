/* A record as the kernel wrote it, with the thread that was running. */
#pragma once

#include "collect/pipeline.h"

struct tep_event;

struct kernel_record {
    struct tep_event *event;
    struct span raw;
    struct origin origin;
    struct known_task *task;
};

/* These read a field by its name. They give 0 and "" if the record has no such field. */
int64_t kernel_record_number(const struct kernel_record *record, const char *field);
void kernel_record_name(const struct kernel_record *record, const char *field, char name[THREAD_NAME_BYTES]);
