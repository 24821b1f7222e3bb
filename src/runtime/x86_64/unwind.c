/*
 * The stubs' personality routine. It ends an unwound call at its true time, and fits the stubs' unwind rule
 * to the unwinder at work. A stub has the same stack pointer as its caller, which each of them takes
 * differently:
 *
 * - libgcc tells frames apart by their address, so the stub's needs a skew of one byte.
 * - nongnu libunwind resumes with that address as the stack pointer, so there must be no skew. It also stores
 * a landing pad's address where it found the return address, which must not be the stub's shared data.
 * - LLVM's libunwind takes a stub for the catching frame, and aborts if its personality routine disagrees.
 *
 * Each consults this routine before it steps over a stub. For any unwinder that it does not recognise, the
 * routine withdraws itself; unwound calls are then found dead by their stack pointers.
 *
 * An unwinder may be linked statically, and a process may have several, so none of their functions can be
 * called. They are recognised by where their context keeps the frame's stack pointer and its address.
 */
#include "runtime/graph.h"
#include "runtime/stubs.h"

#include <unwind.h>

enum {
    LIBGCC_FRAME_WORD = 18,
    NONGNU_FRAME_WORD = 2,
    STUB_CALL_BYTES = 6,
};

typedef _Unwind_Reason_Code personality_routine(int version, _Unwind_Action actions, uint64_t class,
                                                void *exception, const uintptr_t *context);

static personality_routine personality;
personality_routine *stub_personality = personality;

/* Whether two words are a stack pointer, and the place in a stub that its function returns to. */
static bool is_stub_frame(const uintptr_t words[2])
{
    return stub_at(words[1]) && words[1] % STUB_CODE_BYTES == STUB_CALL_BYTES && words[0] > PAGE_BYTES &&
           words[0] % sizeof(uintptr_t) == 0;
}

static _Unwind_Reason_Code personality(int version, _Unwind_Action actions, uint64_t class, void *exception,
                                       const uintptr_t *context)
{
    (void)version, (void)class, (void)exception;
    /* In this order: libgcc fills all of its context, but nongnu's has stale words where libgcc's frame is.
     */
    bool is_nongnu = is_stub_frame(context + NONGNU_FRAME_WORD);
    const uintptr_t *frame = context + (is_nongnu ? NONGNU_FRAME_WORD : LIBGCC_FRAME_WORD);
    bool is_known = is_stub_frame(frame);

    /* pthread_cancel always uses libgcc, but looks for no catching frame, so it leaves the choice to others.
     */
    uint8_t skew = !is_nongnu;
    if (LOAD(stub_table.unwind_skew) != skew && !(skew && (actions & _UA_FORCE_UNWIND)))
        STORE(stub_table.unwind_skew, skew);
    if (!is_known && (actions & _UA_SEARCH_PHASE))
        STORE_RELEASE(stub_personality, NULL);
    if (is_known && (actions & _UA_CLEANUP_PHASE)) {
        const struct stub *stub = stub_at(frame[1]);
        uintptr_t *return_slot = (uintptr_t *)frame[0] - 1;
        if (is_nongnu && *return_slot == frame[1])
            *return_slot = stub->return_address;
        graph_leave(stub->function, (uintptr_t)return_slot);
    }
    return _URC_CONTINUE_UNWIND;
}
