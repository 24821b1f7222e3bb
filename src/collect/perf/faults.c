#include "collect/perf/faults.h"

#include "base/io.h"
#include "base/proc/maps.h"

#include <fcntl.h>
#include <string.h>

void faults_ask(struct perf_event_attr *attributes)
{
    attributes->config = PERF_COUNT_SW_PAGE_FAULTS;
    attributes->sample_period = 1;
    attributes->sample_type |= PERF_SAMPLE_IP | PERF_SAMPLE_ADDR | PERF_SAMPLE_ID;
}

void faults_note_code(struct known_task *process, uint64_t start, uint64_t size, const char *path)
{
    const char *name = strrchr(path, '/');
    if (name && span_starts_with(span_of(name), "/libftrail.so")) {
        process->runtime_start = start;
        process->runtime_bytes = size;
    }
}

void faults_find_runtime(struct known_task *process)
{
    AUTO_FREE char *path = string_format("/proc/%u/maps", process->tid);
    AUTO_CLOSE int fd = open(path, O_RDONLY | O_CLOEXEC);
    struct proc_file maps = PROC_FILE(fd, 4096);
    char line[PROC_MAPS_PREFIX_BYTES + PATH_MAX];
    for (struct proc_mapping mapping; proc_next_mapping(&maps, sizeof line, line, &mapping);)
        if (mapping.is_executable)
            faults_note_code(process, mapping.start, mapping.end - mapping.start, mapping.name);
}

void faults_inherit(struct known_task *child, const struct known_task *process)
{
    child->runtime_start = process->runtime_start;
    child->runtime_bytes = process->runtime_bytes;
}

bool faults_admit(struct known_task *task, const struct known_task *process,
                  const struct fault_sample *sample, uint32_t cpu)
{
    /* A thread that started just as it was being followed has two perf events on each CPU. */
    if (task->fault_address == sample->address && task->fault_cpu == cpu &&
        task->fault_event != sample->event)
        return false;
    task->fault_address = sample->address;
    task->fault_cpu = cpu;
    task->fault_event = sample->event;
    /* The hooks fault on each page of a ring that they first write to, and an untraced program would not. */
    return sample->instruction - process->runtime_start >= process->runtime_bytes;
}
