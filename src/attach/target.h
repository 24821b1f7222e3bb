/* A running process as /proc shows it: whether it can be attached to, its modules, and its memory. */
#pragma once

#include "base/error.h"
#include "base/memory.h"
#include "elf/elf_file.h"

#include <sys/types.h>

struct target_module {
    char *path;
    uintptr_t start;
    uintptr_t end;
    uintptr_t first_end; /* the end of its first mapping */
    uintptr_t bias;
    bool is_code;
    struct elf_file file; /* not open if the file is gone */
};

struct target {
    pid_t pid;
    char name[64]; /* "process 42 (name)" */
    int pidfd;
    int memory;
    bool is_forced;
    ARRAY(struct target_module) modules;
    const struct target_module *libc;
};

struct thread_ids {
    pid_t *items;
    size_t count;
    size_t capacity;
};

/*
 * Fails, with the cause and the cure, if the process cannot be attached to. `force` accepts the risks that
 * the refusals name it for, such as a seccomp filter, or a timeout that may end late.
 */
int target_open(struct target *target, pid_t pid, bool force, struct error *error);
void target_close(struct target *target);
/* Finds out why ptrace failed with the errno `failure`, fills `error`, and returns a negative errno. */
int target_explain_failure(const struct target *target, int failure, struct error *error);
/* Fails unless `path` names the same file for the process as it does for us. */
int target_check_sees_file(const struct target *target, const char *path, struct error *error);

/* Lists the threads that have not ended. The caller frees the items. */
struct thread_ids target_threads(const struct target *target);
/* Whether a signal is pending for this particular thread, and is not blocked. */
bool target_thread_has_signal(pid_t id);
bool target_thread_runs(pid_t id);
/* Returns the thread's CPU, or -1 unless the thread is in an interruptible sleep. */
int target_sleeping_cpu(const struct target *target, pid_t tid);
/* Reads /proc/PID/task/TID/`name` as text. It fails if the thread or the file is not there. */
int target_read_thread_file(const struct target *target, pid_t tid, const char *name, size_t size,
                            char *text);
bool target_is_alive(const struct target *target);
/* This becomes false as soon as the process begins to exit. */
bool target_has_memory(const struct target *target);

/* Returns the symbol's address in the process, or 0 if the module does not define it. */
uintptr_t target_symbol(const struct target_module *module, const char *name);

/* Returns the address of the runtime's section `name` in the process, or 0 if the process has no runtime. */
uintptr_t target_runtime_section(const struct target *target, const char *name);

/* These ignore the pages' protection, and fail unless all `size` bytes were copied. */
int target_read(const struct target *target, uintptr_t address, size_t size, void *out);
int target_write(const struct target *target, uintptr_t address, const void *data, size_t size);
