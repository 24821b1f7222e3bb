/*
 * Finds the functions of libc and the vDSO in such a way that nothing in the program can stand in for them.
 */
#pragma once

#include "runtime/core/variables.h"

#include <link.h>
#include <pthread.h>
#include <signal.h>
#include <time.h>

/* The functions that the runtime wraps, or may pass on to another copy of itself. */
// clang-format off
#define WRAPPED_FUNCTIONS(X) \
    X(dlopen) X(dlmopen) X(dlsym) X(dlvsym) \
    X(vfork) X(clone) X(syscall) X(prctl) X(sigaltstack) X(pthread_setname_np) X(unshare) X(setns) X(capset) \
    X(ftrail_module_add) X(ftrail_module_remove) X(ftrail_probe_add) X(ftrail_probe_remove) \
    X(ftrail_probes_enter) X(ftrail_probes_leave) X(ftrail_probes_synchronize) \
    X(ftrail_join) X(ftrail_switch) X(ftrail_is_on) X(ftrail_snapshot) \
    X(abort) X(__assert_fail) X(__stack_chk_fail) X(raise) X(kill) \
    X(_exit) X(mlockall) X(system) X(popen) \
    X(getrlimit) X(getrlimit64) X(setrlimit) X(setrlimit64) X(prlimit) X(prlimit64) \
    X(execve) X(execvpe) X(execveat) X(fexecve) X(posix_spawn) X(posix_spawnp) \
    X(makecontext) X(setcontext) X(swapcontext) X(longjmp) X(_longjmp) X(siglongjmp) X(__longjmp_chk)

enum wrapped {
#define X(name) WRAPPED_##name,
    WRAPPED_FUNCTIONS(X)
#undef X
    WRAPPED_COUNT
};
// clang-format on

/*
 * loader_init() fills this in, before a second thread can reach any of the wrappers. Its release of
 * `is_ready` pairs with the acquire in loader_next(). Only `next` changes later, and only under a foreign
 * libc, where any thread may store the one value that an entry can have.
 */
struct loader {
    int (*iterate_modules)(int (*visit)(struct dl_phdr_info *, size_t, void *), void *context);
    /* These two touch no vector register, so a hook may call them. */
    int (*thread_clock)(pthread_t thread, clockid_t *clock);
    int (*set_specific)(pthread_key_t key, const void *value);
    /* NULL where there is no vDSO, as under valgrind. */
    int (*clock_gettime)(clockid_t clock, struct timespec *time);
    int (*getcpu)(unsigned *cpu, unsigned *node, void *unused);
    const unsigned *thread_count; /* libc's count of threads; may be NULL */
    int (*set_action)(int number, const struct sigaction *action, struct sigaction *old);
    const struct link_map *libc; /* NULL in a static program */
    const struct link_map *first_module;
    size_t first_module_count; /* those that the program started with; every module can see them */
    const char *own_path;
    bool is_static; /* libc is linked into the program */
    /*
     * libc is *foreign*: it is musl, or a glibc that lacks some of the runtime's imports. The runtime then
     * only passes the wrapped calls on.
     */
    bool is_foreign;
    bool is_ready;
    void *next[WRAPPED_COUNT];
};

RUNTIME_VARIABLE struct loader loader;

void loader_init(void);

/*
 * Returns libc's own definition, bypassing sanitizers and other wrappers, or NULL in a static program. It
 * takes no lock.
 */
void *loader_libc(const char *name);

struct definition {
    void *address;   /* NULL if there is none */
    bool is_for_all; /* the loader can bind no module to another definition */
    bool has_older;  /* except to an older version of the symbol, which differs */
    bool is_in_program;
};

/* The first definition of a function, in the order of loading. Call it within dl_iterate_phdr. */
struct definition loader_find(const char *name);

/* The address of a variable's first definition, or 0 if there is none. */
uintptr_t loader_find_variable(const char *name);
/*
 * The path of the library in which the program's calls of `name` end, after the runtime's wrappers; or NULL.
 */
const char *loader_find_owner(const char *name, bool *is_libc);

/* For a foreign libc: whether any module after the runtime defines the symbol. */
bool loader_defines(const char *name);
/*
 * loader_next() for a foreign libc, under which the function may come with a library that is loaded later. If
 * there is no definition, it returns a function that fails.
 */
void *loader_find_next(enum wrapped function);

/*
 * The definition that the program would have reached without the runtime. In a static program, most are NULL.
 */
static inline void *loader_next(enum wrapped function)
{
    /* Sanitizers and allocators call some of these before any constructor has run. */
    if (UNLIKELY(!LOAD_ACQUIRE(loader.is_ready)))
        loader_init();
    void *next = LOAD(loader.next[function]);
    return LIKELY(next || !loader.is_foreign) ? next : loader_find_next(function);
}

#define NEXT(name) ((__typeof__(name) *)loader_next(WRAPPED_##name))

/*
 * Whether the process has a later copy of the runtime. That one is then active, and this one passes calls on.
 */
static inline bool loader_has_later_runtime(void)
{
    return loader_next(WRAPPED_ftrail_module_add) != NULL;
}
