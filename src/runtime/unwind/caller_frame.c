#include "runtime/unwind/caller_frame.h"

#include "arch/call.h"
#include "runtime/unwind/loaded_rules.h"
#include "runtime/unwind/state.h"

#define WORDS_BITS (63 - USER_ADDRESS_BITS)

/* The rule for the frame's address at a call site. It fits in a word, so that any thread can replace it with
 * one store.
 */
union cached_rule {
    uint64_t word;
    struct {
        uint64_t return_address : USER_ADDRESS_BITS;
        uint64_t uses_frame_pointer : 1;
        /* How far above the frame pointer or the stack pointer the frame's address is; 0 if that is not
         * known. */
        uint64_t words : WORDS_BITS;
    };
};

static __attribute__((noinline)) union cached_rule find_rule(uintptr_t return_address)
{
    union cached_rule cached = {0};
    cached.return_address = return_address;
    struct frame_rules rules;
    if (!loaded_rules_find(&(struct loaded_module){0}, return_address - 1, &rules))
        return cached;
    struct rule rule = rules.row.address;
    size_t words = (size_t)rule.value / sizeof(uintptr_t);
    cached.uses_frame_pointer = rule.number == DWARF_FRAME_POINTER;
    if (rule.kind == RULE_IN_REGISTER && (cached.uses_frame_pointer || rule.number == DWARF_STACK_POINTER) &&
        words < 1U << WORDS_BITS)
        cached.words = words;
    return cached;
}

uintptr_t caller_entry_stack_pointer(const struct hooked_call *call)
{
    uintptr_t return_address = arch_return_address(call);
    uint64_t *place = &unwind_state.rule_cache[hash_address(return_address, RULE_CACHE_BITS)];
    union cached_rule cached = {LOAD(*place)};
    if (cached.return_address != return_address)
        STORE(*place, (cached = find_rule(return_address)).word);
    uintptr_t base = cached.uses_frame_pointer ? arch_entry_register(call, DWARF_FRAME_POINTER)
                                               : call_caller_stack_pointer(call);
    return cached.words ? base + cached.words * sizeof(uintptr_t) - CALL_PUSHED_BYTES : 0;
}
