/* Starts a program with the runtime preloaded, joined to a live trail. */
#pragma once

#include "launch/signal_state.h"
#include "shm/live.h"

#include <signal.h>
#include <sys/resource.h>

struct launch {
    char *const *arguments;
    char program[PATH_MAX];
    char runtime[PATH_MAX];
    char preload[PATH_MAX + 64]; /* the runtime as LD_PRELOAD names it */
    uint64_t runtime_bytes;      /* the mapped size of the runtime's file; 0 if there is no limit on memory */
    void (*prepare_child)(void); /* may be NULL; launch_start() calls it in the child, before the exec */
    /* This may be NULL too. launch_start() calls it in the parent, while the child waits to exec. */
    void (*on_child_forked)(void *context, pid_t child);
    void *context;
    /* What the program inherits, whatever the caller has changed since launch_init(). */
    struct signal_state signals;
    struct rlimit address_space;
    struct rlimit data;
};

/* Finds a program as a shell would. Fails with -ENOENT or -EACCES. */
int launch_find_program(const char *name, char found[PATH_MAX], struct error *error);

/*
 * Finds the runtime relative to this program's file, so that a build tree or an installed tree can be moved.
 */
int launch_find_runtime(char found[PATH_MAX], struct error *error);

/*
 * Finds the program and the runtime. It also lifts this process's soft limits on memory, which were meant for
 * the program, and are restored for it.
 */
int launch_init(struct launch *launch, char *const *arguments, struct error *error);

/* Why the program will run untraced, as far as that can be known before it starts. */
enum untraced_reason launch_find_refusal(const struct launch *launch, const struct live_trail *live);

/* Replaces this process with the program, by exec. Returns only if that fails. */
int launch_become(struct launch *launch, const struct live_trail *live, struct error *error);
/* The same, but leaves the environment as it is, so the program is not traced. */
int launch_become_untraced(const struct launch *launch, struct error *error);
/* Starts the program as a child. Returns its pid once the exec has succeeded, or a negative errno. */
pid_t launch_start(struct launch *launch, const struct live_trail *live, struct error *error);
