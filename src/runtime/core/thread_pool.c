#include "runtime/core/thread_pool.h"

#include "arch/vectors.h"
#include "base/pages.h"
#include "base/system_call.h"
#include "runtime/core/state.h"

#include <string.h>

#define BLOCK_THREADS SHADOW_STACK_COUNT

struct thread_block {
    struct thread_block *next;
    /*
     * Each state's owner, as a tid, or 0 where the state is free. The compare-exchange in claim_free() pairs
     * with the release in set_owner(), by which the last owner gave the state up.
     */
    uint32_t owners[BLOCK_THREADS];
    struct {
        _Alignas(64) struct thread thread;
    } items[BLOCK_THREADS];
};

#define FOR_EACH_BLOCK(block)                                                                                \
    for (struct thread_block *block = LOAD_ACQUIRE(core_state.thread_blocks); block; block = block->next)

static bool add_block(void)
{
    struct thread_block *block = pages_create(sizeof *block);
    if (!block)
        return false;
    do
        block->next = LOAD(core_state.thread_blocks);
    while (!COMPARE_EXCHANGE(core_state.thread_blocks, block->next, block));
    return true;
}

static bool add_block_keeping_errno(void)
{
    int saved_errno = errno;
    bool has_added = add_block();
    errno = saved_errno;
    return has_added;
}

int thread_pool_reserve(void)
{
    return core_state.thread_blocks || add_block() ? 0 : -ENOMEM;
}

void thread_pool_visit_memory(void (*visit)(void *start, size_t size))
{
    FOR_EACH_BLOCK (block)
        visit(block, sizeof *block);
}

static struct thread *claim_free(uint32_t tid)
{
    FOR_EACH_BLOCK (block)
        for (size_t i = 0; i < BLOCK_THREADS; i++)
            if (!LOAD(block->owners[i]) && COMPARE_EXCHANGE(block->owners[i], 0, tid))
                return &block->items[i].thread;
    return NULL;
}

/*
 * A thread never gives its state back if it makes a traced call after its last destructor, or ends past libc.
 * Returns whether any state was freed.
 */
static bool free_those_of_the_dead(void)
{
    size_t freed = 0;
    FOR_EACH_BLOCK (block) {
        for (size_t i = 0; i < BLOCK_THREADS; i++) {
            uint32_t owner = LOAD(block->owners[i]);
            freed += owner && SYSTEM_CALL(SYS_tgkill, LOAD(process.pid), owner, 0) == -ESRCH &&
                     COMPARE_EXCHANGE(block->owners[i], owner, 0);
        }
    }
    return freed;
}

struct thread *thread_pool_claim(uint32_t tid)
{
    struct thread *thread;
    while (!(thread = claim_free(tid)))
        if (LOAD(runtime.confined) ||
            !(free_those_of_the_dead() || KEEPING_VECTORS(add_block_keeping_errno())))
            return NULL;
    memset(thread, 0, sizeof *thread);
    thread->generation = NO_GENERATION;
    return thread;
}

static void set_owner(const struct thread *thread, uint32_t tid)
{
    FOR_EACH_BLOCK (block) {
        size_t index = ((uintptr_t)thread - (uintptr_t)block->items) / sizeof *block->items;
        if (index < BLOCK_THREADS)
            STORE_RELEASE(block->owners[index], tid);
    }
}

void thread_pool_release(struct thread *thread)
{
    set_owner(thread, 0);
}

void thread_pool_after_fork(struct thread *survivor)
{
    FOR_EACH_BLOCK (block)
        for (size_t i = 0; i < BLOCK_THREADS; i++)
            if (block->owners[i] && &block->items[i].thread != survivor)
                block->owners[i] = 0;
    if (survivor)
        set_owner(survivor, survivor->libc_tid);
}
