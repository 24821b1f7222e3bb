/*
 * A language with exceptions of its own, as LuaJIT is: its personality routine finds its state by the frame's
 * address, and catches by the frame's code address and tables.
 */
#include "program.h"

#include <stdint.h>
#include <unwind.h>

static struct _Unwind_Exception exception = {.exception_class = 1};
static uintptr_t stack_pointer;
static int questions;

long catcher(void);
extern const char after_call[], landing_pad[];

LEAF(afterwards)

TRACED void thrower(void)
{
    _Unwind_RaiseException(&exception);
    CHECK(!"caught");
}

TRACED void middle(uintptr_t callers_stack_pointer)
{
    stack_pointer = callers_stack_pointer;
    thrower();
    WORK();
}

UNTRACED __attribute__((used, visibility("hidden"))) _Unwind_Reason_Code
personality(int version, _Unwind_Action actions, uint64_t class, struct _Unwind_Exception *thrown,
            struct _Unwind_Context *context)
{
    CHECK(version == 1 && class == 1 && thrown == &exception);
    CHECK(_Unwind_GetCFA(context) == stack_pointer);
    CHECK(_Unwind_GetIP(context) == (uintptr_t)after_call);
    CHECK(_Unwind_GetRegionStart(context) == (uintptr_t)catcher);
    CHECK((const char *)_Unwind_GetLanguageSpecificData(context) == landing_pad);
    questions++;
    if (actions & _UA_SEARCH_PHASE)
        return _URC_HANDLER_FOUND;
    CHECK(actions & _UA_HANDLER_FRAME);
    _Unwind_SetIP(context, (uintptr_t)landing_pad);
    return _URC_INSTALL_CONTEXT;
}

/* It has two arguments on the stack during its call, which the unwinder must take off again. */
__asm__(".pushsection .text\n"
        ".globl catcher, after_call, landing_pad\n"
        "catcher:\n"
        ".cfi_startproc\n"
        ".cfi_personality 0x1b, personality\n"
        ".cfi_lsda 0x1b, landing_pad\n"
        "push $42; .cfi_adjust_cfa_offset 8\n"
        "push $0; push $0; .cfi_adjust_cfa_offset 16\n"
        ".cfi_escape 0x2e, 16\n"
        "mov %rsp, %rdi\n"
        "call middle\n"
        "after_call: ud2\n"
        "landing_pad: .cfi_adjust_cfa_offset -16\n"
        "pop %rax; .cfi_adjust_cfa_offset -8\n"
        "ret\n"
        ".cfi_endproc\n"
        ".popsection");

int main(void)
{
    for (int round = 0; round < 10; round++) {
        printf("%ld", catcher());
        printf(" %d\n", questions);
        afterwards();
    }
    EXPECT_CALLS(thrower, 10);
    EXPECT_DEPTH(afterwards, 1);
    return 0;
}
