#include "base/proc/stat.h"

#include "base/proc/lists.h"
#include "base/span.h"

#include <stdlib.h>
#include <string.h>

/* As proc_pid_stat(5) numbers them. */
enum stat_field {
    FIELD_PARENT = 4,
    FIELD_GROUP = 5,
    FIELD_FLAGS = 9,
    FIELD_THREADS = 20,
    FIELD_START = 22,
    FIELD_CPU = 39,
    FIELD_ENVIRONMENT_END = 51,
    FIELD_EXIT_CODE = 52,
};

#define FLAG_DUMPS_CORE 0x200
#define FLAG_KERNEL_THREAD 0x200000

/* The text is "PID (NAME) STATE NUMBER...". A name may hold any character, so it ends at the last ')'. */
static struct proc_stat read_and_close(int fd)
{
    AUTO_PROC_CLOSE struct proc_file file = PROC_FILE(fd, KB);
    char text[2 * KB];
    const char *name = proc_next_text(&file, '\0', sizeof text, text) ? strchr(text, '(') : NULL;
    char *name_end = name ? strrchr(name, ')') : NULL;
    if (!name_end || strlen(name_end) < strlen(") S"))
        return (struct proc_stat){.has_ended = true};
    char state = name_end[2];
    char *at = name_end + strlen(") S");
    uint64_t fields[FIELD_EXIT_CODE + 1];
    for (size_t field = FIELD_PARENT; field < COUNT_OF(fields); field++)
        fields[field] = strtoull(at, &at, 10);
    struct proc_stat stat = {
        .state = state,
        .parent = (pid_t)fields[FIELD_PARENT],
        .group = (pid_t)fields[FIELD_GROUP],
        .cpu = (unsigned)fields[FIELD_CPU],
        .is_kernel_thread = fields[FIELD_FLAGS] & FLAG_KERNEL_THREAD,
        .began_core_dump = fields[FIELD_FLAGS] & FLAG_DUMPS_CORE,
        .has_ended = (state == 'Z' || state == 'X') && fields[FIELD_THREADS] <= 1,
        .start_ticks = fields[FIELD_START],
        .stop_signal = state == 'T' ? (int)fields[FIELD_EXIT_CODE] : 0,
        .has_environment = fields[FIELD_ENVIRONMENT_END] != 0,
    };
    memcpy(stat.name, name + 1, min_u64((size_t)(name_end - name - 1), sizeof stat.name - 1));
    return stat;
}

struct proc_stat proc_stat_of(pid_t pid)
{
    return read_and_close(pid ? proc_open("%d/stat", pid) : proc_open("self/stat"));
}

struct proc_stat proc_stat_of_thread(pid_t pid, pid_t tid)
{
    return read_and_close(proc_open("%d/task/%d/stat", pid, tid));
}

/* A line is "cpuN USER NICE SYSTEM IDLE IOWAIT IRQ SOFTIRQ STEAL ...", and that of the sum has no N. */
bool proc_next_cpu_times(struct proc_file *stat, struct proc_cpu_times *times)
{
    enum {
        IRQ = 5,
        SOFTIRQ,
        STEAL,
        COLUMNS
    };
    char line[256];
    if (!proc_next_text(stat, '\n', sizeof line, line) || strncmp(line, "cpu", strlen("cpu")) != 0)
        return false;
    char *at = line + strlen("cpu");
    int cpu = is_digit(*at) ? (int)strtol(at, &at, 10) : PROC_ALL_CPUS;
    uint64_t ticks[COLUMNS];
    for (size_t column = 0; column < COLUMNS; column++)
        ticks[column] = strtoull(at, &at, 10);
    *times = (struct proc_cpu_times){cpu, ticks[IRQ], ticks[SOFTIRQ], ticks[STEAL]};
    return true;
}
