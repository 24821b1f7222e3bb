/*
 * The stubs' personality routine. It ends an unwound call at its true time, and keeps the stub out of the
 * exception's way. A stub has the same stack pointer as its caller, which each unwinder takes differently:
 *
 * - libgcc knows the catching frame by its stack pointer, and so takes the stub for it. The stub then stands
 *   in for that frame: it changes no register, so only the frame's code and tables have to be filled in.
 * - LLVM's libunwind makes the same mistake. Its search for a handler removes the stubs that it passes, and
 *   their calls are found to have ended by their stack pointers.
 * - nongnu libunwind stores a landing pad's address where it found the return address, which must not be the
 *   stub's shared data.
 *
 * An unwinder may be linked statically, and a process may have several, so none of their functions can be
 * called. They are recognised by where their context keeps the frame's stack pointer and its code address.
 * None of this changes shared state, so different unwinders can be at work together.
 */
#include "runtime/hooks/graph.h"
#include "runtime/hooks/stubs.h"
#include "runtime/unwind/loaded_rules.h"

#include <unwind.h>

/* Offsets in an unwinder's context, in words. */
enum {
    NONGNU_STACK_POINTER = 2,
    NONGNU_CODE_ADDRESS = 3,
    LLVM_STACK_POINTER = 9,
    LLVM_CODE_ADDRESS = 18,
    LIBGCC_STACK_POINTER = 18,
    LIBGCC_CODE_ADDRESS = 19,
    LIBGCC_LANGUAGE_DATA = 20,
    LIBGCC_FUNCTION_START = 23,
    LIBGCC_ARGUMENT_BYTES = 26,
};

typedef _Unwind_Reason_Code personality_routine(int version, _Unwind_Action actions, uint64_t class,
                                                void *exception, uintptr_t *context);

personality_routine stub_personality;

struct stub_frame {
    const struct stub *stub; /* NULL if the context is another unwinder's */
    uintptr_t code_address;
    uintptr_t *return_slot;
};

static struct stub_frame frame_at(uintptr_t stack_pointer, uintptr_t code_address)
{
    bool is_call = code_address % STUB_CODE_BYTES == STUB_RETURN_OFFSET &&
                   stack_pointer > SMALLEST_PAGE_BYTES && stack_pointer % sizeof(uintptr_t) == 0;
    return (struct stub_frame){is_call ? stub_at(code_address) : NULL, code_address,
                               (uintptr_t *)stack_pointer - 1};
}

static void remove_stub(struct stub_frame frame)
{
    if (*frame.return_slot == frame.code_address)
        *frame.return_slot = frame.stub->return_address;
}

/* Makes libgcc's context that of the stub's caller, and returns the caller's routine. */
static personality_routine *become_caller(const struct stub *stub, uintptr_t *context)
{
    struct frame_rules rules;
    if (!loaded_rules_find(&(struct loaded_module){0}, stub->return_address - 1, &rules))
        return NULL;
    context[LIBGCC_CODE_ADDRESS] = stub->return_address;
    context[LIBGCC_LANGUAGE_DATA] = rules.handler.language_data;
    context[LIBGCC_FUNCTION_START] = rules.function_start;
    context[LIBGCC_ARGUMENT_BYTES] = rules.handler.argument_bytes;
    return rules.handler.is_indirect ? *(personality_routine **)rules.handler.personality
                                     : (personality_routine *)rules.handler.personality;
}

_Unwind_Reason_Code stub_personality(int version, _Unwind_Action actions, uint64_t class, void *exception,
                                     uintptr_t *context)
{
    /* nongnu's layout is tried first. Its context may hold stale words at the other unwinders' offsets,
     * whereas they fill in all of theirs. */
    struct stub_frame nongnu = frame_at(context[NONGNU_STACK_POINTER], context[NONGNU_CODE_ADDRESS]);
    struct stub_frame frame =
        nongnu.stub ? nongnu : frame_at(context[LIBGCC_STACK_POINTER], context[LIBGCC_CODE_ADDRESS]);
    if (!frame.stub) {
        struct stub_frame llvm = frame_at(context[LLVM_STACK_POINTER], context[LLVM_CODE_ADDRESS]);
        if (llvm.stub && (actions & _UA_SEARCH_PHASE))
            remove_stub(llvm);
        return _URC_CONTINUE_UNWIND;
    }
    if (!(actions & _UA_CLEANUP_PHASE))
        return _URC_CONTINUE_UNWIND;
    if (nongnu.stub)
        remove_stub(frame);
    graph_leave((uintptr_t)frame.return_slot);
    personality_routine *catcher =
        !nongnu.stub && (actions & _UA_HANDLER_FRAME) ? become_caller(frame.stub, context) : NULL;
    return catcher ? catcher(version, actions, class, exception, context) : _URC_CONTINUE_UNWIND;
}
