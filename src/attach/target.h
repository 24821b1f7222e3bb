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
    uintptr_t first_end; /* of its first mapping */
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
 * Refuses a process that cannot be attached to, with the cause and the cure. `force` passes a seccomp filter,
 * and lets a stop make a timeout end late.
 */
int target_open(struct target *target, pid_t pid, bool force, struct error *error);
void target_close(struct target *target);
/* Words a failure of ptrace. */
int target_refusal(const struct target *target, int failure, struct error *error);
/* Fails unless the process finds this very file at `path`. */
int target_check_sight(const struct target *target, const char *path, struct error *error);

/* Those that have not ended. The caller frees the items. */
struct thread_ids target_threads(const struct target *target);
/*
 * The kernel drops a signal that the program ignores, unless the thread that it is addressed to is under
 * ptrace. Then it may wake any thread for it, and so end that one's call. A process's signals are addressed
 * to its leader, and SIGCHLD to a child's parent. This moves those threads to the end, the leader last.
 */
void target_put_addressees_last(const struct target *target, struct thread_ids ids);
/* Whether one is pending for this very thread, and not blocked. */
bool target_thread_has_signal(pid_t id);
bool target_thread_runs(pid_t id);
bool target_is_alive(const struct target *target);
/* False once it has begun to end. */
bool target_has_memory(const struct target *target);

/* 0 if the module does not define it. */
uintptr_t target_symbol(const struct target_module *module, const char *name);

/* Where the runtime has this section; 0 if the process has no runtime. */
uintptr_t target_runtime_section(const struct target *target, const char *name);

/* These pass by the pages' protection. */
bool target_read(const struct target *target, uintptr_t address, size_t size, void *out);
bool target_write(const struct target *target, uintptr_t address, const void *data, size_t size);
