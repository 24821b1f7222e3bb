/* Chooses where the jump goes in a function that has no patch site. */
#include "arch/patch.h"
#include "arch/relocation.h"
#include "elf/code_facts.h"

#define LATE_MAX_BYTES 32

/*
 * Returns the length of the call of __fentry__ at the site, or 0. Unless the program writes a gprof profile,
 * that call does nothing that the function needs, so it can be overwritten without relocation.
 */
static size_t fentry_bytes(const struct code_facts *code, const struct function *function)
{
    struct instruction first;
    uint64_t site = site_of(function);
    if (!code->fentry.slot || !decode(code->decoder, code_from(code, function, site), site, &first) ||
        !flow_is_call(first.flow))
        return 0;
    return first.reference == code->fentry.slot || (first.target && first.target == code->fentry.entry)
               ? first.length
               : 0;
}

/* Describes the function's first `size` bytes. Returns false if any of their instructions could fault. */
static bool describe_start(const struct code_facts *code, struct function *function, size_t size)
{
    bool is_movable = true;
    bool is_live = true;
    function->is_plain = function->is_one_instruction = true;
    struct window_instruction read;
    for (size_t at = 0; at < size && window_read(code, function, site_of(function) + at, &read);
         at += read.instruction.length) {
        if (!is_live && read.instruction.flow == FLOW_PADDING)
            continue;
        /* A trap such as ud2 is a fault too, but a NOP here is part of a patch site that is too short. */
        is_movable &= read.is_movable || read.instruction.flow == FLOW_PADDING;
        function->is_plain &= read.is_plain;
        function->is_one_instruction &= !at;
        is_live = !flow_stops(read.instruction.flow);
    }
    return is_movable;
}

/* Passes over the instructions that are sure to run first, until a window follows. Returns whether one does.
 */
static bool enter_late(const struct code_facts *code, struct function *function, size_t least)
{
    const struct function_facts *facts = facts_of(code, function);
    struct late_entry late = {.uses_stack = facts->bits & USES_RED_ZONE, .may_only_trap = true};
    bool is_plain = true;
    uint64_t site = site_of(function);
    for (struct window_instruction read;
         late.bytes < LATE_MAX_BYTES && window_read(code, function, site + late.bytes, &read);) {
        int64_t frame_bytes = (int64_t)late.frame_bytes + read.effects.stack_growth;
        if (read.instruction.flow != FLOW_ON || frame_bytes != (uint16_t)frame_bytes)
            break;
        late.frame_bytes = (uint16_t)frame_bytes;
        late.changes |= read.effects.changes;
        late.uses_stack |= frame_bytes || read.instruction.stack_register;
        late.sets_flags |= !read.instruction.keeps_flags;
        late.may_only_trap &= read.is_movable || read.effects.may_only_trap;
        late.bytes += read.instruction.length;
        is_plain &= read.is_plain;
        if (code_has_target(code, function, site, site + late.bytes + 1))
            break;
        struct window_extent window = window_from(code, function, site + late.bytes, least);
        bool is_removable = arch_can_rewrite(site + late.bytes);
        if (!window.bytes || (function->late.bytes && !is_removable))
            continue;
        function->late = late;
        function->site_bytes = late.bytes + window.bytes;
        function->is_plain = is_plain && window.is_plain;
        function->is_one_instruction = window.is_one_instruction;
        if (is_removable)
            break;
    }
    return function->late.bytes;
}

void choose_entry(const struct code_facts *code, struct function *function)
{
    const struct function_facts *facts = facts_of(code, function);
    if (facts->jumper && facts->jumper == facts->partner)
        set_obstacle(function, OBSTACLE_ENTERED_EARLY);
    if ((facts->bits & RETURNS) && (facts->bits & HAS_ITS_FLAGS_READ))
        set_obstacle(function, OBSTACLE_PASSES_FLAGS);
    if (function->obstacle)
        return;
    uint64_t site = site_of(function);
    size_t skipped = fentry_bytes(code, function);
    size_t size =
        skipped ? skipped : relocation_measure(code->decoder, function, code_from(code, function, site));
    for (size_t at = 0; at < size; at++)
        if (code_bit(code, code->marks, site + at))
            set_obstacle(function, OBSTACLE_ENTERED_EARLY);
    if (function->obstacle)
        return;
    function->site_bytes = (uint8_t)size;
    function->is_relocated = !skipped;
    function->was_analysed = true;
    if (!skipped && !describe_start(code, function, size) &&
        !(is_understood(code, function) && enter_late(code, function, JUMP_BYTES)))
        function->obstacle = OBSTACLE_MAY_FAULT;
}

void choose_short_entry(const struct code_facts *code, struct function *function)
{
    uint8_t bytes = function->site_bytes;
    struct window_extent window = window_from(code, function, site_of(function), SHORT_JUMP_BYTES);
    if (window.bytes && !code_has_target(code, function, site_of(function), site_of(function) + 1)) {
        function->site_bytes = window.bytes;
        function->is_plain = window.is_plain;
    } else if (!enter_late(code, function, SHORT_JUMP_BYTES)) {
        return;
    }
    function->bytes_without_hop = bytes;
    function->is_one_instruction = false;
    function->obstacle = OBSTACLE_NONE;
}
