/* One look at a thread through /proc, which does not disturb it. */
#pragma once

#include "arch/ptrace.h"
#include "attach/target.h"

/* Both are 0 if the kernel does not count them. */
struct thread_runs {
    uint64_t count; /* how often the thread has been given a CPU */
    uint64_t cpu_ns;
};

/* The system call that a thread is asleep in. */
struct sighting {
    struct call call;
    uintptr_t stack_pointer; /* 0 if the thread was not seen asleep */
    uintptr_t program_counter;
};

/* Opens the file that sighting_read_runs() reads. */
int sighting_open_runs(const struct target *target, pid_t tid);
struct thread_runs sighting_read_runs(int fd);

/* Returns false if the thread is running, or is asleep outside any system call. */
bool sighting_read(const struct target *target, pid_t tid, struct sighting *sighting);

/*
 * Returns a hash of what stays the same for as long as the thread is in the call of `sighting`, however often
 * it is woken. So a change proves that the thread has left that call. The converse does not hold.
 */
uint64_t sighting_fingerprint(const struct target *target, pid_t tid, const struct sighting *sighting);
