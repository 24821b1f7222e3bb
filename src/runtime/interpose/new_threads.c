/* While a pid list takes in descendants, each new thread first adds itself to its creator's lists. */
#include "runtime/core/heap.h"
#include "runtime/core/lineage.h"
#include "runtime/core/lock.h"
#include "runtime/core/thread.h"
#include "runtime/interpose/interpose.h"

/* thrd_create()'s routine returns an int, which comes back in the same register. */
typedef void *thread_routine(void *argument);

struct thread_start {
    thread_routine *run;
    void *argument;
    list_set lists;
};

static void give_back(struct thread_start *start)
{
    runtime_lock();
    heap_give_back(start, sizeof *start);
    runtime_unlock();
}

static void *begin(void *context)
{
    struct thread_start start = *(struct thread_start *)context;
    if (LOAD_ACQUIRE(runtime.joined))
        lineage_inherit(start.lists);
    give_back(context);
    return start.run(start.argument);
}

/* `routine` is the index of the word that holds the thread's routine. Its argument follows. */
static uintptr_t create(const struct interposed_call *call, size_t routine)
{
    if (!LOAD_ACQUIRE(runtime.joined) || !lineage_following())
        return interposed_call_on(call);
    runtime_lock();
    struct thread_start *start = LOAD(runtime.confined) ? NULL : heap_take(sizeof *start);
    runtime_unlock();
    if (!start) {
        lineage_note_failure();
        return interposed_call_on(call);
    }
    *start = (struct thread_start){(thread_routine *)call->words[routine], (void *)call->words[routine + 1],
                                   lineage_passed_on(thread_libc_tid())};
    struct interposed_call changed = *call;
    changed.words[routine] = (uintptr_t)begin;
    changed.words[routine + 1] = (uintptr_t)start;
    uintptr_t result = interposed_call_on(&changed);
    if ((int)result != 0)
        give_back(start);
    return result;
}

#define THREADS(X)                                                                                           \
    X(pthread_create, INTERPOSE_THREADS, create(call, 2))                                                    \
    X(thrd_create, INTERPOSE_THREADS, create(call, 1))

enum {
    THREADS(INTERPOSED_INDEX)
};

#define INTERPOSED_TABLE interposed_threads
#define INTERPOSED_TARGETS interpose_state.threads
DEFINE_INTERPOSED(THREADS);
