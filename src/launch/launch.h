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
    uint64_t runtime_bytes;      /* of its file once that is mapped; 0 where no limit makes that matter */
    void (*prepare_child)(void); /* may be NULL; launch_start() calls it in the child, before the exec */
    /* Likewise, but it is called in the parent, while the child waits to exec. */
    void (*watch_child)(void *context, pid_t child);
    void *context;
    /* What the program inherits, whatever the caller has changed since launch_init(). */
    struct signal_state signals;
    struct rlimit address_space;
    struct rlimit data;
};

/* Finds a program as a shell would. Fails with -ENOENT or -EACCES. */
int launch_find_program(const char *name, char found[PATH_MAX], struct error *error);

/* It is looked for relative to this program, so that a build tree or an installed tree can be moved. */
int launch_find_runtime(char found[PATH_MAX], struct error *error);

/* Finds the program and the runtime. It lifts this process's soft limits on memory, which are the program's.
 */
int launch_init(struct launch *launch, char *const *arguments, struct error *error);

/* Why the program will run untraced, as far as that can be known before it starts. */
enum untraced_reason launch_find_refusal(const struct launch *launch, const struct live_trail *live);

/* Becomes the program. It returns only if that fails. */
int launch_become(struct launch *launch, const struct live_trail *live, struct error *error);
/* The same, with the environment as it is. */
int launch_become_untraced(const struct launch *launch, struct error *error);
/* Returns the child's pid once its exec has succeeded. */
pid_t launch_start(struct launch *launch, const struct live_trail *live, struct error *error);
