/* Knows which of the program's memory is sure to be readable, and so can be read without a system call. */
#pragma once

#include "runtime/core/thread.h"

#include <link.h>

/* Where a thread was when a hook was called. */
struct reading_place {
    const struct thread *thread; /* the caller's */
    uintptr_t stack_pointer;
    uintptr_t function; /* an address in the module that is running; 0 if that is not known */
};

/* Memory stays readable between these two. They nest, and are safe in a hook and in a signal handler. */
void sure_memory_enter(const struct thread *thread);
void sure_memory_leave(const struct thread *thread);
void sure_memory_after_fork_in_child(void);

/* How many of these bytes, counted from the first, are sure to be readable. */
size_t sure_memory_bytes(const struct reading_place *place, uintptr_t address, size_t size);
/* The same, for memory that the caller knows to be mapped, though the program may have protected it. */
size_t sure_memory_bytes_of_mapped(uintptr_t address, size_t size);

/*
 * Call these before the program makes a system call through libc, and before it asks the loader for a symbol.
 * `words` are the call's number and arguments.
 */
void sure_memory_notice_call(const long *words);
void sure_memory_notice_lookup(const char *name);

/* The rest are for use under the runtime's lock. This one says whether the settings may have memory read. */
bool sure_memory_is_wanted(void);
/* For a join before any of the program's code has run. */
void sure_memory_begin_at_start(void);
/* Add each module once its imports lead to their wrappers, and call sure_memory_finish() after the last. */
void sure_memory_add_module(const struct dl_phdr_info *loaded);
void sure_memory_finish(void);
/* For a module that has been unloaded. */
void sure_memory_forget(uintptr_t start, uintptr_t end);
