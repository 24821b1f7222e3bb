/*
 * Puts new threads and processes in the pid lists of the thread that started them (shm/pid_lists.h). Each
 * adds itself, before it runs any of the program's code.
 */
#pragma once

#include "runtime/core/runtime.h"

/* A set of the pid lists of all instances, with PID_LIST_COUNT bits for each instance. */
typedef uint32_t list_set;

_Static_assert(sizeof(list_set) * 8 >= (size_t)INSTANCE_LIMIT * PID_LIST_COUNT, "each list has a bit");

static inline unsigned lists_of_instance(list_set lists, unsigned instance)
{
    return lists >> instance * PID_LIST_COUNT & ((1U << PID_LIST_COUNT) - 1);
}

/* The next three are safe in a hook. This one gives the lists that take in descendants. */
list_set lineage_following(void);
list_set lineage_holding(uint32_t tid);
/* The lists that a child of this thread belongs in. */
list_set lineage_passed_on(uint32_t tid);

/* For a new thread, and the child of a fork. */
void lineage_inherit(list_set lists);
/* Tells the user that a thread is missing from its lists. */
void lineage_note_failure(void);

/* For the join. The process may descend from a listed thread through programs that have not joined. */
void lineage_look_up(void);
