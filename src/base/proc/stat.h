/* What /proc/PID/stat says of a process or a thread, and what /proc/stat says of a CPU. */
#pragma once

#include "base/base.h"

#include <sys/types.h>

struct proc_stat {
    char name[16];
    char state; /* as ps shows it; 0 if there is no such process */
    pid_t parent;
    pid_t group;
    unsigned cpu;    /* on which it last ran */
    int stop_signal; /* 0 unless it is stopped, and its parent has not waited for that */
    bool is_kernel_thread;
    bool began_core_dump; /* this thread took a signal that dumps core, even if none was written */
    bool has_ended;       /* with all of its threads, though it may not have been reaped */
    uint64_t start_ticks; /* since boot */
    /* False in the middle of an exec, once its main thread has ended, and if its memory may not be read. */
    bool has_environment;
};

/* `pid` may be any thread's id, and 0 stands for the calling process. */
struct proc_stat proc_stat_of(pid_t pid);
/* The same for a thread that must belong to `pid`. It is faster if the process has many threads. */
struct proc_stat proc_stat_of_thread(pid_t pid, pid_t tid);

/* Times since boot, in units of sysconf(_SC_CLK_TCK). */
struct proc_cpu_times {
    int cpu; /* or PROC_ALL_CPUS */
    uint64_t irq;
    uint64_t softirq;
    uint64_t steal;
};

#define PROC_ALL_CPUS (-1)

struct proc_file;

/* Whether /proc/stat has another line of times. The sum of all CPUs comes first. */
bool proc_next_cpu_times(struct proc_file *stat, struct proc_cpu_times *times);
