#include "elf/departures.h"

static const struct function *owner_of(const struct code_facts *code, const struct departure *departure)
{
    return &code->list->items[departure->function];
}

static const struct function *holder_of(const struct code_facts *code, uint64_t address)
{
    const struct function *function = &code->list->items[function_list_index_at(code->list, address)];
    return address - function->address < function->size ? function : NULL;
}

/* Whether the register that an indirect jump uses comes from a sum, in the few instructions that run before
 * it. */
static bool jumps_by_sum(const struct code_facts *code, const struct departure *jump, uint32_t bit)
{
    uint64_t address = jump->address;
    struct window_instruction read;
    for (size_t i = 0; i < COUNT_OF(jump->lengths_before) && jump->lengths_before[i] &&
                       window_read(code, owner_of(code, jump), address -= jump->lengths_before[i], &read) &&
                       !flow_stops(read.instruction.flow) && !flow_is_call(read.instruction.flow);
         i++)
        if (read.effects.changes & bit)
            return read.effects.is_sum;
    return false;
}

static bool is_table_of_labels(const struct code_facts *code, uint64_t table)
{
    struct cursor entries = elf_bytes_at(code->file, table, PF_R);
    uint64_t first = cursor_integer(&entries, sizeof first, false);
    const struct function *holder = holder_of(code, first);
    return holder && (holder->address != first || holder->obstacle == OBSTACLE_PART);
}

/* Taking a jump within the function for a tail call is harmless: it only gives the call a stub. */
static int classify_indirect_jump(const struct code_facts *code, const struct departure *jump)
{
    unsigned facts = code->functions[jump->function].bits;
    struct window_instruction read;
    if (!window_read(code, owner_of(code, jump), jump->address, &read))
        return IS_UNKNOWN;
    if (read.instruction.is_relative)
        return jump->is_frameless ? EXIT_TAIL_CALL : IS_UNKNOWN;
    if (read.instruction.reference && is_table_of_labels(code, read.instruction.reference))
        return STAYS;
    if (read.effects.jumps_by && jumps_by_sum(code, jump, read.effects.jumps_by))
        return facts & HAS_TABLE ? STAYS : IS_UNKNOWN;
    if (!jump->is_frameless)
        return facts & (HAS_TABLE | HAS_LABELS) ? STAYS : IS_UNKNOWN;
    return (facts & (HAS_TABLE | HAS_LABELS)) == HAS_LABELS ? IS_UNKNOWN : EXIT_TAIL_CALL;
}

/* Whether the code at the address uses the CPU's flags as it finds them. */
static bool takes_flags(const struct code_facts *code, uint64_t address)
{
    struct cursor bytes = elf_bytes_at(code->file, address, PF_X);
    struct instruction instruction;
    for (; decode(code->decoder, bytes, address, &instruction); address += instruction.length) {
        if (instruction.reads_flags || !instruction.keeps_flags)
            return instruction.reads_flags;
        cursor_take(&bytes, instruction.length);
    }
    return false;
}

static bool is_tail_call(const struct departure *jump, const struct function *holder)
{
    return jump->is_frameless &&
           (!holder || (holder->address == jump->target && holder->obstacle != OBSTACLE_PART));
}

/*
 * A table's entry may be a stray one. But in a stripped file whose tables hold pointers, a part that only a
 * table leads to looks just like a function.
 */
static bool may_be_part(const struct code_facts *code, const struct function *holder, uint64_t entry)
{
    return holder && (holder->obstacle == OBSTACLE_PART || (!holder->name && holder->address == entry &&
                                                            !(facts_of(code, holder)->bits & IS_CALLED)));
}

int departure_classify(const struct code_facts *code, const struct departure *departure, uint64_t *target)
{
    const struct function *function = owner_of(code, departure);
    const struct function *holder = departure->target ? holder_of(code, departure->target) : NULL;
    *target = holder && holder != function ? holder->address : 0;
    switch (departure->kind) {
    case DEPARTURE_RETURN:
        return departure->is_frameless ? EXIT_RETURN : IS_UNKNOWN;
    case DEPARTURE_INDIRECT_JUMP:
        return classify_indirect_jump(code, departure);
    case DEPARTURE_LANDING:
        return EXIT_LANDING;
    case DEPARTURE_ISLAND:
    case DEPARTURE_USDT:
        return STAYS;
    case DEPARTURE_TABLE_ENTRY:
        return may_be_part(code, holder, departure->target) ? EXIT_JUMP_ON : STAYS;
    default:
        /* A compiler starts a loop after a patch site. Where there is none, the whole loop is relocated. */
        if (holder == function && (function->obstacle == OBSTACLE_PART || function->is_relocated))
            return STAYS;
        /* The hook of a tail call changes the flags. */
        if (is_tail_call(departure, holder) && !takes_flags(code, departure->target))
            return EXIT_TAIL_CALL;
        return *target ? EXIT_JUMP_ON : IS_UNKNOWN;
    }
}

/*
 * Only a function with an indirect jump has its islands listed. If nothing is known to lead to one, that jump
 * may, through a table that has not been found or has been read only in part.
 */
static bool shows_unseen_jump(const struct code_facts *code, const struct departure *departure)
{
    if (departure->kind == DEPARTURE_ISLAND)
        return !code_has_target(code, owner_of(code, departure), departure->address, departure->target + 1);
    return departure->kind == DEPARTURE_INDIRECT_JUMP &&
           classify_indirect_jump(code, departure) == IS_UNKNOWN;
}

/* A function and its parts share their tables: one may take a table's address, and another jump through it.
 */
static bool spread_opacity(const struct code_facts *code, const struct departure *departure)
{
    if (departure->kind != DEPARTURE_JUMP && departure->kind != DEPARTURE_JUMP_ON)
        return false;
    const struct function *holder = holder_of(code, departure->target);
    if (!holder || (holder->address == departure->target && holder->obstacle != OBSTACLE_PART))
        return false;
    struct function_facts *from = &code->functions[departure->function];
    struct function_facts *to = facts_of(code, holder);
    if (!((from->bits ^ to->bits) & IS_OPAQUE))
        return false;
    from->bits |= IS_OPAQUE;
    to->bits |= IS_OPAQUE;
    return true;
}

/* The flags that a function returns may come from one that it jumps to. */
static bool spread_use_of_flags(const struct code_facts *code, const struct departure *departure)
{
    struct function_facts *from = &code->functions[departure->function];
    if (!departure->is_frameless || !(from->bits & HAS_ITS_FLAGS_READ))
        return false;
    from->bits |= RETURNS;
    const struct function *holder = departure->target ? holder_of(code, departure->target) : NULL;
    if (!holder || (facts_of(code, holder)->bits & HAS_ITS_FLAGS_READ))
        return false;
    facts_of(code, holder)->bits |= HAS_ITS_FLAGS_READ;
    return true;
}

void departures_add_facts(const struct code_facts *code)
{
    const struct departure *const end = code->departures + code->departure_count;
    for (const struct departure *departure = code->departures; departure < end; departure++)
        if (shows_unseen_jump(code, departure))
            code->functions[departure->function].bits |= IS_OPAQUE;
    for (bool has_changed = true; has_changed;) {
        has_changed = false;
        for (const struct departure *departure = code->departures; departure < end; departure++) {
            has_changed |= spread_opacity(code, departure);
            has_changed |= spread_use_of_flags(code, departure);
        }
    }
}
