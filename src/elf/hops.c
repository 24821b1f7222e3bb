/*
 * Finds hops (struct hop). A signal may interrupt a thread on one, and an unwinder then applies whichever
 * rules the module has for that address. So a hop goes only where those are the same as at its window, and
 * never in the padding between two functions, which has none.
 */
#include "elf/code_facts.h"

/* A donor costs two jumps each time that it runs, so it must not be in a loop of this size or less. */
#define TIGHT_LOOP_BYTES 512
/* A function has to be decoded from its start, so the search gives up on the far end of a huge one. */
#define MOST_DECODED_BYTES (16 * KB)
#define SEARCH_BYTES (2 * SHORT_JUMP_REACH + 2 * JUMP_BYTES)

enum byte_use {
    STARTS_INSTRUCTION = 1, /* of the window's own function */
    IS_SPARE = 2,           /* it is padding that is never run */
    IS_IN_LOOP = 4,
};

struct hop_search {
    const struct code_facts *code;
    const struct function *function;
    uint64_t window;
    struct frame_rules rules; /* at the window */
    uint64_t start;           /* the address of the first of `uses` */
    uint8_t uses[SEARCH_BYTES];
};

static void note_use(struct hop_search *search, uint64_t start, uint64_t end, enum byte_use use)
{
    for (uint64_t address = max_u64(start, search->start);
         address < min_u64(end, search->start + SEARCH_BYTES); address++)
        search->uses[address - search->start] |= use;
}

static void study(struct hop_search *search, const struct function *function)
{
    const struct code_facts *code = search->code;
    bool is_own = function == search->function;
    if (!is_understood(code, function) || excess_over(search->start, function->address) > MOST_DECODED_BYTES)
        return;
    uint64_t end = search->start + SEARCH_BYTES + (is_own ? TIGHT_LOOP_BYTES : 0);
    struct cursor bytes = code_from(code, function, function->address);
    bool is_live = true;
    struct instruction instruction;
    for (uint64_t address = function->address;
         address < end && decode(code->decoder, bytes, address, &instruction);
         address += instruction.length, cursor_take(&bytes, instruction.length)) {
        uint64_t next = address + instruction.length;
        is_live =
            is_live || instruction.flow != FLOW_PADDING || code_has_target(code, function, address, next);
        if (!is_live)
            note_use(search, address, next, IS_SPARE);
        else if (is_own)
            note_use(search, address, address + 1, STARTS_INSTRUCTION);
        if (is_own && !flow_is_call(instruction.flow) && address - instruction.target < TIGHT_LOOP_BYTES)
            note_use(search, instruction.target, next, IS_IN_LOOP);
        is_live &= !flow_stops(instruction.flow);
    }
}

static bool rules_are_equal(const struct rule *one, const struct rule *other)
{
    return one->kind == other->kind && one->number == other->number && one->value == other->value &&
           one->kind < RULE_AT_EXPRESSION;
}

static bool unwinds_alike(const struct hop_search *search, uint64_t hop)
{
    struct frame_rules rules;
    if (!frame_rules_find(&search->code->tables, hop, &rules))
        return false;
    /* An exception must not be delivered to a landing pad that the window does not have. */
    if (rules.handler.language_data || rules.is_signal_frame ||
        !rules_are_equal(&rules.row.address, &search->rules.row.address))
        return false;
    for (size_t number = 0; number < DWARF_REGISTERS; number++)
        if (!rules_are_equal(&rules.row.registers[number], &search->rules.row.registers[number]))
            return false;
    return true;
}

static bool is_spare(const struct hop_search *search, uint64_t hop)
{
    for (uint64_t address = hop; address < hop + JUMP_BYTES; address++)
        if (!(search->uses[address - search->start] & IS_SPARE))
            return false;
    return !code_is_taken(search->code, hop, hop + JUMP_BYTES);
}

/* The size of the donor that starts at the address, or 0. It has no call and no way out of the function. */
static uint8_t donor_at(const struct hop_search *search, uint64_t start)
{
    const struct function *function = search->function;
    if ((search->uses[start - search->start] & (STARTS_INSTRUCTION | IS_IN_LOOP)) != STARTS_INSTRUCTION)
        return 0;
    uint64_t end = start;
    for (struct window_instruction read; end < start + 2 * (uint64_t)JUMP_BYTES;
         end += read.instruction.length) {
        if (!window_read(search->code, function, end, &read) || !read.is_movable)
            return 0;
        const struct instruction *instruction = &read.instruction;
        bool stays = instruction->target - function->address - 1 < function->size - 1;
        if (instruction->flow != FLOW_ON && !(instruction->flow == FLOW_BRANCH && stays))
            return 0;
    }
    return code_is_taken(search->code, start, end) || code_has_target(search->code, function, start + 1, end)
               ? 0
               : (uint8_t)(end - start);
}

struct hop choose_hop(const struct code_facts *code, const struct function *function, uint64_t window)
{
    uint64_t first = window - SHORT_JUMP_REACH;
    uint64_t last = window + SHORT_JUMP_REACH;
    struct hop_search search = {code, function, window, .start = first - JUMP_BYTES};
    if (window < SHORT_JUMP_REACH + JUMP_BYTES || !frame_rules_find(&code->tables, window, &search.rules))
        return (struct hop){0};
    const struct function_list *list = code->list;
    for (size_t i = function_list_index_at(list, search.start);
         i < list->count && list->items[i].address < last; i++)
        study(&search, &list->items[i]);
    for (uint64_t hop = first; hop < last; hop++) {
        if (is_spare(&search, hop) && unwinds_alike(&search, hop)) {
            code_take(code, hop, hop + JUMP_BYTES);
            return (struct hop){.offset = (int8_t)(hop - window)};
        }
    }
    /* The kernel restarts a restartable sequence only if the thread is at one of its own addresses. */
    if (elf_section_named(code->file, "__rseq_cs"))
        return (struct hop){0};
    for (uint64_t hop = last; hop-- > first;) {
        uint8_t bytes = donor_at(&search, hop - JUMP_BYTES);
        if (bytes && unwinds_alike(&search, hop)) {
            code_take(code, hop - JUMP_BYTES, hop - JUMP_BYTES + bytes);
            return (struct hop){(int8_t)(hop - window), bytes};
        }
    }
    return (struct hop){0};
}
