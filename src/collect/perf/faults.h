/* Page faults, from the same perf events that report the scheduler's switches. */
#pragma once

#include "collect/tasks.h"

#include <linux/perf_event.h>

struct fault_sample {
    struct perf_event_header header;
    uint64_t instruction;
    uint32_t pid;
    uint32_t tid;
    uint64_t ns;
    uint64_t address;
    uint64_t event;
};

/* Makes the event sample each fault. Its other records then end with the id of the event too. */
void faults_ask(struct perf_event_attr *attributes);

/* These keep track of where the runtime's code is. `process` is the first thread of its process. */
void faults_find_runtime(struct known_task *process);
void faults_note_code(struct known_task *process, uint64_t start, uint64_t size, const char *path);
void faults_inherit(struct known_task *child, const struct known_task *process);

/* Whether the fault is the program's own, and has not been reported already. */
bool faults_admit(struct known_task *task, const struct known_task *process,
                  const struct fault_sample *sample, uint32_t cpu);
