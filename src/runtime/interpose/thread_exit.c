#include "runtime/interpose/thread_exit.h"

#include "arch/vectors.h"
#include "runtime/core/dynamic.h"
#include "runtime/hooks/graph.h"
#include "runtime/hooks/hook_stack.h"
#include "runtime/interpose/state.h"
#include "runtime/unwind/loaded_rules.h"
#include "runtime/unwind/walk.h"

#include <dlfcn.h>

/* In glibc's cancellation state of a thread. It publishes that word's place and its bits for debuggers. */
#define THREAD_IS_EXITING 0x10
/* libgcc's entry point is among this many frames above its lookup. */
#define UNWINDER_FRAMES 5

struct field_description {
    uint32_t bits;
    uint32_t count;
    uint32_t offset;
};

void thread_exit_prepare(void)
{
    const struct field_description *field = loader_libc("_thread_db_pthread_cancelhandling");
    if (field && field->bits == 32)
        STORE(interpose_state.cancel_state_offset, field->offset);
}

struct unwinder_search {
    unsigned frames_left;
    bool leaves_frames;
};

static bool look_for_entry(void *context, uintptr_t return_address, uintptr_t stack_pointer)
{
    (void)stack_pointer;
    struct unwinder_search *search = context;
    struct frame_rules rules;
    struct dl_find_object found;
    if (!loaded_rules_find(&(struct loaded_module){0}, return_address - 1, &rules) ||
        KEEPING_VECTORS(_dl_find_object((void *)return_address, &found)) != 0)
        return false;
    const void *function = (const void *)rules.function_start;
    search->leaves_frames = function == dynamic_find(found.dlfo_link_map, "_Unwind_ForcedUnwind") ||
                            function == dynamic_find(found.dlfo_link_map, "_Unwind_Resume") ||
                            function == dynamic_find(found.dlfo_link_map, "_Unwind_Resume_or_Rethrow");
    return !search->leaves_frames && --search->frames_left &&
           function != dynamic_find(found.dlfo_link_map, "_Unwind_RaiseException");
}

/* A cleanup handler may take a backtrace, or search for a `catch`. Neither of those leaves a call. */
static void end_if_left(void *entry_stack_pointer)
{
    struct unwinder_search search = {.frames_left = UNWINDER_FRAMES};
    stack_walk(thread_if_any(), 0, 0, look_for_entry, &search);
    if (search.leaves_frames)
        graph_unwind(hook_stack_origin(arch_stack_pointer()),
                     (uintptr_t)entry_stack_pointer + sizeof(uintptr_t));
}

void thread_exit_note_lookup(uintptr_t address)
{
    struct thread *thread = thread_if_any();
    uint32_t offset = LOAD(interpose_state.cancel_state_offset);
    if (!thread || !offset || !(LOAD(*(uint32_t *)(pthread_self() + offset)) & THREAD_IS_EXITING))
        return;
    uint32_t depth = thread->shadow ? thread_stored_depth(thread) : 0;
    if (!depth)
        return;
    uintptr_t entered_at = thread_frames(thread)[depth - 1].stack_pointer;
    /* A call that has a stub is ended by that, and so does not match here. */
    if (stack_is_own(thread, entered_at) && arch_call_fingerprint(entered_at) == (uint32_t)(address + 1))
        hook_call_with_room(end_if_left, (void *)entered_at);
}
