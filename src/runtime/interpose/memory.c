/*
 * kmem:kmalloc and kmem:kfree. A block's kfree is recorded before it is freed, and its kmalloc after it was
 * given, so that the next owner of an address comes later in the trace.
 */
#include "arch/cpu.h"
#include "runtime/core/thread.h"
#include "runtime/interpose/interpose.h"

#include <unwind.h>

/* The unwinder calls this when an exception leaves an allocator. */
__attribute__((used, visibility("hidden"))) _Unwind_Reason_Code memory_personality(int version,
                                                                                   _Unwind_Action actions)
{
    (void)version;
    if (actions & _UA_CLEANUP_PHASE)
        tls.allocator_frame = 0;
    return _URC_CONTINUE_UNWIND;
}

/* One allocator may call another, as new does malloc. Only the outermost call counts. */
ALWAYS_INLINE bool is_outermost(void)
{
    return LIKELY(tls.allocator_frame <= arch_stack_pointer());
}

ALWAYS_INLINE uintptr_t call_allocator(const struct interposed_call *call)
{
    ARCH_SET_PERSONALITY(memory_personality);
    tls.allocator_frame = arch_stack_pointer();
    uintptr_t result = interposed_call_on(call);
    tls.allocator_frame = 0;
    return result;
}

ALWAYS_INLINE void note_block(const struct interposed_call *call, uintptr_t block, uint64_t bytes)
{
    struct memory_record record;
    record.call_site = interposed_call_site(call);
    record.block = block;
    record.bytes = bytes;
    interpose_fire(BUILTIN_KMALLOC, &record, sizeof record);
}

ALWAYS_INLINE void note_free(const struct interposed_call *call)
{
    struct memory_record record;
    record.call_site = interposed_call_site(call);
    record.block = call->words[0];
    if (record.block)
        interpose_fire(BUILTIN_KFREE, &record, offsetof(struct memory_record, bytes));
}

ALWAYS_INLINE uint64_t product(uint64_t count, uint64_t size)
{
    return __builtin_mul_overflow(count, size, &size) ? UINT64_MAX : size;
}

ALWAYS_INLINE uintptr_t allocate(const struct interposed_call *call, uint64_t bytes)
{
    if (!is_outermost())
        return interposed_call_on(call);
    uintptr_t block = call_allocator(call);
    note_block(call, block, bytes);
    return block;
}

ALWAYS_INLINE uintptr_t allocate_into(const struct interposed_call *call)
{
    if (!is_outermost())
        return interposed_call_on(call);
    uintptr_t failure = call_allocator(call);
    note_block(call, (int)failure ? 0 : *(const uintptr_t *)call->words[0], call->words[2]);
    return failure;
}

/* If the reallocation fails, the old block is recorded as allocated again, with no size. */
ALWAYS_INLINE uintptr_t reallocate(const struct interposed_call *call, uint64_t bytes)
{
    if (!is_outermost())
        return interposed_call_on(call);
    note_free(call);
    uintptr_t block = call_allocator(call);
    if (block || bytes)
        note_block(call, block, bytes);
    if (!block && bytes && call->words[0])
        note_block(call, call->words[0], 0);
    return block;
}

ALWAYS_INLINE uintptr_t release(const struct interposed_call *call)
{
    if (!is_outermost())
        return interposed_call_on(call);
    note_free(call);
    return call_allocator(call);
}

// clang-format off
#define GIVES(X, name, index) X(name, INTERPOSE_MEMORY, allocate(call, call->words[index]))
#define TAKES(X, name) X(name, INTERPOSE_MEMORY, release(call))
/* For an object, and for an array. */
#define NEW(X, parameters) GIVES(X, _Znwm##parameters, 0) GIVES(X, _Znam##parameters, 0)
#define DELETE(X, parameters) TAKES(X, _ZdlPv##parameters) TAKES(X, _ZdaPv##parameters)

#define ALLOCATORS(X) \
    GIVES(X, malloc, 0) GIVES(X, valloc, 0) GIVES(X, pvalloc, 0) GIVES(X, memalign, 1) GIVES(X, aligned_alloc, 1) \
    X(calloc, INTERPOSE_MEMORY, allocate(call, product(first, second))) \
    X(posix_memalign, INTERPOSE_MEMORY, allocate_into(call)) \
    X(realloc, INTERPOSE_MEMORY, reallocate(call, second)) \
    X(reallocarray, INTERPOSE_MEMORY, reallocate(call, product(second, third))) \
    TAKES(X, free) TAKES(X, free_sized) TAKES(X, free_aligned_sized) \
    NEW(X, ) NEW(X, RKSt9nothrow_t) NEW(X, St11align_val_t) NEW(X, St11align_val_tRKSt9nothrow_t) \
    DELETE(X, ) DELETE(X, m) DELETE(X, RKSt9nothrow_t) DELETE(X, St11align_val_t) DELETE(X, mSt11align_val_t) \
    DELETE(X, St11align_val_tRKSt9nothrow_t)
// clang-format on

enum {
    ALLOCATORS(INTERPOSED_INDEX)
};

#define INTERPOSED_TABLE interposed_memory
#define INTERPOSED_TARGETS interpose_state.memory
DEFINE_INTERPOSED(ALLOCATORS);
