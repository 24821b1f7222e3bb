/*
 * What ftrail must know of CPython to make use of its probes function__entry and function__return. For use
 * under the runtime's lock.
 *
 * Python 3.11 reaches function__entry only in the slow dispatch of its instructions, which it uses while the
 * semaphore of the probe `line` is raised. So that one is held too. The code of `line` itself looks up a line
 * number for each instruction, in a table that it may have freed. It is passed over, unless the user wants
 * `line`.
 *
 * That semaphore must not rise while a thread specialises an instruction. The thread would run the
 * instruction again by the slow dispatch, which forgets an EXTENDED_ARG before it, and so would use the wrong
 * name or constant. So in a running process it is raised only while no thread has the global interpreter
 * lock, or else by the thread that has it, at its next function__return.
 */
#pragma once

#include "arch/usdt.h"
#include "elf/elf_file.h"

#include <link.h>

struct python_runtime;
struct usdt_module;
struct usdt_site;

enum python_role {
    PYTHON_NO_ROLE,
    PYTHON_ENTRY,
    PYTHON_RETURN,
    /* A garbage collection is shown as a call too. */
    PYTHON_GC_START,
    PYTHON_GC_DONE,
};

/* Zeroed for a module that is not CPython. */
struct cpython {
    bool is_there;
    bool is_graphed;      /* the settings want its functions */
    const char *obstacle; /* why function__entry cannot fire, as a clause for a message; or NULL */
    /* The linked addresses of the small functions that the two probes are in; 0 for one that is inlined. */
    uint64_t helpers[2];

    /* These are for Python 3.11. */
    struct usdt_site *line;
    uint8_t *guard; /* that of `line` */
    uint8_t linked_guard[USDT_GUARD_MAX_BYTES];
    bool is_guard_shut;
    struct python_runtime *variables; /* NULL if they were not found */
    bool is_at_return;                /* the calling thread is in the hook of function__return */
    bool awaits_return;               /* hooks test this without the lock, and again under it */
};

/* A quick test, for a module that may have no USDT notes. */
bool cpython_is_in(const struct dl_phdr_info *loaded, const char *path, const struct elf_file *file);
/* For a module that holds CPython, once it has its sites. */
void cpython_examine(struct usdt_module *module, const struct elf_file *file);
/* Adds the sites that the option `python` or the semaphore of `line` needs. Returns whether there are any. */
bool cpython_choose(struct usdt_module *module);
/* Call this before the semaphores are changed, and the next one after. It raises that of `line` itself. */
void cpython_before_semaphores(struct usdt_module *module);
void cpython_after_semaphores(struct usdt_module *module);
/* For the hook of function__return, while `awaits_return` is set. It takes the runtime's lock. */
void cpython_raise_at_return(struct usdt_module *module);

/* Whether the function at this linked address only serves the probes, so that the graph should hide its
 * calls. */
static inline bool cpython_hides(const struct cpython *python, uint64_t address)
{
    return python && python->is_graphed && (address == python->helpers[0] || address == python->helpers[1]);
}
