/*
 * Relocating instructions is safe if nothing leads into their midst. So one pass decodes all of the module's
 * code, and marks every address that a jump, a jump table, an exception, an operand or a pointer in the data
 * could lead to. A needless mark is harmless, except that it costs a window. The same pass lists the
 * instructions that may leave each function. The windows are then chosen from those facts (code_facts.h).
 *
 * A part is a piece of code that has a symbol or unwind rules of its own, but belongs to another function,
 * which jumps into it. GCC's .cold sections are the usual example.
 */
#include "elf/branch_analysis.h"

#include "arch/relocation.h"
#include "base/pages.h"
#include "base/span.h"
#include "elf/departures.h"
#include "elf/usdt/notes.h"

#include <errno.h>
#include <string.h>

#define CODE_MAX_BYTES (2048 * MB)
#define TABLE_MAX_ENTRIES 65536
/*
 * The entries of some jump tables are differences from a label. This many of the function's most recently
 * referenced labels are tried as that base.
 */
#define LABEL_BASES 2
/* At a function's entry, its return address is on the stack, or still in the link register. */
#define ENTRY_RETURN_ADDRESS_RULE (CALL_PUSHED_BYTES ? RULE_AT_OFFSET : RULE_SAME)

struct departure_room {
    size_t capacity;
    bool has_run_out;
    bool wants_landings; /* the module has an unwinder of its own, which the runtime cannot stand in for */
};

/* The state of the pass over one function. */
struct function_pass {
    struct code_facts *analysis;
    struct function *function;
    struct function_facts *facts;
    uint64_t bases[LABEL_BASES];
    struct frame_rules rules;
    bool has_rules;
    bool has_callers_flags;
    bool names_label;    /* an operand is an address within it */
    bool runs_on;        /* past the last instruction so far */
    uint64_t stopped_at; /* the end of the last instruction but padding, if that does not go on; else 0 */
    uint64_t flags_from; /* the callee that last set the CPU's flags, or 0 if an instruction did */
    uint8_t lengths_before[LENGTHS_KEPT]; /* as in struct departure */
    struct departure_room *room;
};

static void mark(struct code_facts *analysis, uint64_t address, enum function_fact fact)
{
    if (!is_code(analysis, address))
        return;
    const struct function *current = &analysis->list->items[analysis->current];
    bool is_near = analysis->current + 1 < analysis->list->count && address >= current->address &&
                   address < current[1].address;
    size_t index = is_near ? analysis->current : function_list_index_at(analysis->list, address);
    if (analysis->list->items[index].address == address)
        analysis->functions[index].bits |= fact;
    else
        set_code_bit(analysis, analysis->marks, address);
    if (fact == IS_POINTED_AT && analysis->list->items[index].address != address)
        analysis->functions[index].bits |= HAS_LABELS;
}

static bool is_in_function(const struct function_pass *pass, uint64_t address)
{
    return address - pass->function->address < pass->function->size;
}

/*
 * Returns the rule for the frame's address (the CFA) at an instruction, or NULL. `address` must never
 * decrease from one call to the next.
 */
static const struct rule *frame_at(struct function_pass *pass, uint64_t address)
{
    if (pass->has_rules && address >= pass->rules.valid_until)
        pass->has_rules = frame_rules_find(&pass->analysis->tables, address, &pass->rules);
    return pass->has_rules && pass->rules.row.address.kind == RULE_IN_REGISTER ? &pass->rules.row.address
                                                                               : NULL;
}

static bool grow_departures(struct code_facts *analysis, struct departure_room *room)
{
    size_t capacity = 2 * max_u64(room->capacity, analysis->list->count);
    struct departure *grown = pages_create(capacity * sizeof *grown);
    if ((room->has_run_out |= !grown))
        return false;
    if (analysis->departures)
        memcpy(grown, analysis->departures, analysis->departure_count * sizeof *grown);
    pages_destroy(analysis->departures, room->capacity * sizeof *grown);
    analysis->departures = grown;
    room->capacity = capacity;
    return true;
}

/* `address` is that of the instruction at hand, if the kind needs its frame. */
static void note_departure(struct function_pass *pass, enum departure_kind kind, uint64_t address,
                           uint64_t target)
{
    struct code_facts *analysis = pass->analysis;
    if (analysis->departure_count == pass->room->capacity && !grow_departures(analysis, pass->room))
        return;
    const struct rule *frame = kind <= DEPARTURE_INDIRECT_JUMP ? frame_at(pass, address) : NULL;
    struct departure *departure = &analysis->departures[analysis->departure_count++];
    *departure = (struct departure){address, target, (uint32_t)(pass->function - analysis->list->items), kind,
                                    .is_frameless = frame && rule_is_frameless(frame)};
    memcpy(departure->lengths_before, pass->lengths_before, sizeof pass->lengths_before);
}

static void note_jump(struct function_pass *pass, uint64_t target, bool is_conditional)
{
    struct code_facts *analysis = pass->analysis;
    if (target == pass->function->address)
        set_obstacle(pass->function, OBSTACLE_ENTERED_EARLY);
    mark(analysis, target, is_conditional ? IS_BRANCHED_TO : 0);
    if (is_in_function(pass, target) || !is_code(analysis, target))
        return;
    size_t index = function_list_index_at(analysis->list, target);
    const struct function *other = &analysis->list->items[index];
    bool is_start = other->address == target;
    pass->facts->bits |= is_start ? 0 : JUMPS_INTO_OTHER;
    if (!is_start || other->obstacle == OBSTACLE_PART || (is_conditional && !other->name))
        pass->facts->partner = (uint32_t)index + 1;
    if (is_start && (!analysis->functions[index].jumper || pass->function->obstacle == OBSTACLE_PART))
        analysis->functions[index].jumper = (uint32_t)(pass->function - analysis->list->items) + 1;
    /* A hook at the target would overwrite what the jumping function keeps in the red zone. */
    if (is_start && (pass->facts->bits & USES_RED_ZONE))
        analysis->functions[index].bits |= IS_BRANCHED_TO;
}

/*
 * In a stripped file, a pointer to a part looks like one to a function. It is a part if the table goes on
 * with the function's own labels after it, or if it jumps back (looks_like_part()).
 */
static void note_table_pointer(struct function_pass *pass, uint64_t target, const struct function *holder,
                               struct function_facts **last_unnamed)
{
    if (target == holder->address && holder != pass->function && !holder->name) {
        *last_unnamed = facts_of(pass->analysis, holder);
        (*last_unnamed)->table_user = (uint32_t)(pass->function - pass->analysis->list->items) + 1;
    } else if (target != holder->address && holder == pass->function && *last_unnamed) {
        (*last_unnamed)->bits |= IS_BRANCHED_TO;
    }
}

/*
 * A jump table's length is not known, so entries are read for as long as they lead to this function, to a
 * part, or to the start of another function. A part's table may lead into its function too.
 */
static void follow_table(struct function_pass *pass, uint64_t table, size_t entry_bytes, uint64_t base)
{
    struct code_facts *analysis = pass->analysis;
    struct cursor entries = elf_bytes_at(analysis->file, table, PF_R);
    const struct function *last_holder = NULL;
    struct function_facts *last_unnamed = NULL;
    for (size_t count = 0; count < TABLE_MAX_ENTRIES && cursor_left(&entries) >= entry_bytes; count++) {
        uint64_t target = base + cursor_integer(&entries, entry_bytes, true);
        if (!is_code(analysis, target))
            return;
        const struct function *holder =
            &analysis->list->items[function_list_index_at(analysis->list, target)];
        pass->facts->bits |=
            count == 0 && (holder == pass->function || holder->obstacle == OBSTACLE_PART || !holder->name)
                ? HAS_TABLE
                : 0;
        if (holder != pass->function && (target == holder->address || holder != last_holder))
            note_departure(pass, DEPARTURE_TABLE_ENTRY, 0, target);
        if (!base)
            note_table_pointer(pass, target, holder, &last_unnamed);
        last_holder = holder == pass->function ? last_holder : holder;
        if (holder == pass->function || holder->obstacle == OBSTACLE_PART)
            note_jump(pass, target, true);
        else if (!holder->name || pass->function->obstacle == OBSTACLE_PART)
            mark(analysis, target, pass->facts->bits & USES_RED_ZONE ? IS_BRANCHED_TO : 0);
        else if (target != holder->address)
            return;
    }
}

static void note_pointer(struct function_pass *pass, uint64_t address)
{
    mark(pass->analysis, address, IS_POINTED_AT);
    pass->names_label |= is_in_function(pass, address) && address != pass->function->address;
}

static void note_operand(struct function_pass *pass, const struct instruction *instruction)
{
    uint64_t reference = instruction->reference;
    if (pass->analysis->file->header->e_type == ET_EXEC)
        note_pointer(pass, instruction->constant);
    if (!reference)
        return;
    /* Even a plain read counts, because code that reads its own bytes must find them unchanged. */
    note_pointer(pass, reference);
    if (is_in_function(pass, reference) && reference != pass->function->address) {
        memmove(pass->bases + 1, pass->bases, sizeof pass->bases - sizeof *pass->bases);
        pass->bases[0] = reference;
    }
}

static void note_table(struct function_pass *pass, const struct instruction *instruction)
{
    if (instruction->reference && !instruction->is_relative && instruction->flow == FLOW_INDIRECT_JUMP)
        follow_table(pass, instruction->reference, sizeof(uint64_t), 0);
    if (!instruction->takes_address || !instruction->is_relative)
        return;
    follow_table(pass, instruction->reference, sizeof(int32_t), instruction->reference);
    follow_table(pass, instruction->reference, sizeof(int64_t), instruction->reference);
    for (size_t i = 0; i < LABEL_BASES && pass->bases[i]; i++)
        follow_table(pass, instruction->reference, sizeof(int32_t), pass->bases[i]);
}

/* A trap does not count: compilers put one where control never arrives. */
static void note_island(struct function_pass *pass, uint64_t address, const struct instruction *instruction)
{
    if (instruction->flow == FLOW_PADDING)
        return;
    if (pass->stopped_at && (instruction->flow != FLOW_END || instruction->returns) &&
        !code_has_target(pass->analysis, pass->function, pass->stopped_at, address + 1))
        note_departure(pass, DEPARTURE_ISLAND, pass->stopped_at, address);
    pass->stopped_at = flow_stops(instruction->flow) ? address + instruction->length : 0;
}

static void note_stack_use(struct function_pass *pass, uint64_t address,
                           const struct instruction *instruction)
{
    if (instruction->stack_register == DWARF_STACK_POINTER && instruction->displacement < 0)
        pass->facts->bits |= USES_RED_ZONE;
    const struct rule *frame =
        instruction->loads_word && instruction->displacement >= 0 ? frame_at(pass, address) : NULL;
    if (CALL_PUSHED_BYTES && frame && frame->number == instruction->stack_register &&
        instruction->displacement == (int64_t)frame->value - CALL_PUSHED_BYTES)
        pass->function->reads_return_address = true;
}

/*
 * Hooks change the CPU's flags. Assembly code may pass values in them, and so may code that a compiler has
 * outlined.
 */
static void note_flags(struct function_pass *pass, const struct instruction *instruction)
{
    if (instruction->reads_flags && pass->has_callers_flags)
        set_obstacle(pass->function, OBSTACLE_PASSES_FLAGS);
    if (instruction->reads_flags && pass->flags_from)
        mark(pass->analysis, pass->flags_from, HAS_ITS_FLAGS_READ);
    pass->facts->bits |= instruction->flow == FLOW_END ? RETURNS : 0;
    pass->has_callers_flags &= instruction->keeps_flags;
    if (!instruction->keeps_flags)
        pass->flags_from = instruction->flow == FLOW_CALL ? instruction->target : 0;
}

static void note_target(struct function_pass *pass, uint64_t address, const struct instruction *instruction)
{
    uint64_t target = instruction->target;
    uint64_t site = pass->function->address + pass->function->site_offset;
    if (instruction->flow == FLOW_CALL) {
        mark(pass->analysis, target, IS_CALLED);
        /* A function that calls into its own body is a retpoline, which may be jumped to from anywhere. */
        if (is_in_function(pass, target) && target != pass->function->address) {
            set_obstacle(pass->function, OBSTACLE_NOT_CALLED);
            pass->facts->bits |= IS_OPAQUE;
        }
    } else if (address - site >= RELOCATION_WINDOW_BYTES || target - site >= RELOCATION_WINDOW_BYTES ||
               !is_in_function(pass, address) || !is_in_function(pass, target)) {
        const struct rule *frame = is_in_function(pass, target) ? NULL : frame_at(pass, address);
        note_jump(pass, target, instruction->flow != FLOW_JUMP || (frame && !rule_is_frameless(frame)));
    } else {
        pass->facts->near_targets |= 1U << (target - site);
    }
}

static void note_flow(struct function_pass *pass, uint64_t address, const struct instruction *instruction)
{
    uint64_t target = instruction->target;
    if (instruction->returns)
        note_departure(pass, DEPARTURE_RETURN, address, 0);
    else if (instruction->flow == FLOW_INDIRECT_JUMP)
        note_departure(pass, DEPARTURE_INDIRECT_JUMP, address, 0);
    else if (target && instruction->flow != FLOW_CALL &&
             (!is_in_function(pass, target) || target == pass->function->address))
        note_departure(pass, DEPARTURE_JUMP, address, target);
    else if (pass->analysis->usdt_sites && code_bit(pass->analysis, pass->analysis->usdt_sites, address))
        note_departure(pass, DEPARTURE_USDT, address, 0);
    memmove(pass->lengths_before + 1, pass->lengths_before, sizeof pass->lengths_before - 1);
    pass->lengths_before[0] = instruction->length;
    /* A call at the very end is one that never returns. */
    if (instruction->flow != FLOW_PADDING)
        pass->runs_on = !flow_stops(instruction->flow) && !flow_is_call(instruction->flow);
}

/*
 * Decodes the function, and returns whether it has an indirect jump. If so, a second pass with `for_tables`
 * follows its jump tables, from the labels that the first pass has found.
 */
static bool decode_function(struct function_pass *pass, bool for_tables)
{
    struct cursor code = code_from(pass->analysis, pass->function, pass->function->address);
    bool jumps_indirectly = false;
    for (uint64_t address = pass->function->address; cursor_left(&code);) {
        struct instruction instruction;
        if (!decode(pass->analysis->decoder, code, address, &instruction)) {
            instruction = (struct instruction){.length = INSTRUCTION_ALIGNMENT};
            if (is_in_function(pass, address)) {
                set_obstacle(pass->function, OBSTACLE_UNDECODABLE);
                pass->facts->bits |= IS_OPAQUE;
            }
        }
        jumps_indirectly |= instruction.flow == FLOW_INDIRECT_JUMP && !instruction.is_relative;
        if (for_tables)
            note_table(pass, &instruction);
        else if (instruction.target)
            note_target(pass, address, &instruction);
        else
            note_operand(pass, &instruction);
        if (for_tables && is_in_function(pass, address))
            note_island(pass, address, &instruction);
        if (!for_tables && is_in_function(pass, address)) {
            note_flags(pass, &instruction);
            if (instruction.stack_register)
                note_stack_use(pass, address, &instruction);
            note_flow(pass, address, &instruction);
        }
        cursor_take(&code, instruction.length);
        address += instruction.length;
    }
    return jumps_indirectly;
}

static void note_landing_pad(uint64_t pad, void *context)
{
    struct function_pass *pass = context;
    mark(pass->analysis, pad, IS_BRANCHED_TO);
    if (!is_in_function(pass, pad))
        note_departure(pass, DEPARTURE_JUMP_ON, 0, pad);
    else if (pass->room->wants_landings)
        note_departure(pass, DEPARTURE_LANDING, pad, 0);
}

static void analyse_function(struct code_facts *analysis, struct departure_room *room, size_t index)
{
    struct function *function = &analysis->list->items[index];
    struct function_pass pass = {
        analysis,    function, &analysis->functions[index], .has_rules = true, .has_callers_flags = true,
        .room = room};
    analysis->current = index;
    pass.facts->first_departure = (uint32_t)analysis->departure_count;
    if (decode_function(&pass, false)) {
        decode_function(&pass, true);
        /* Assembly code may jump to any distance from a label, as into a row of handlers of equal size. */
        pass.facts->bits |= pass.names_label ? IS_OPAQUE : 0;
    }
    /* Compilers leave code that cannot be reached without an end, but assembly code may really run on. */
    if (pass.runs_on && index + 1 < analysis->list->count)
        note_departure(&pass, DEPARTURE_JUMP_ON, 0, function[1].address);
    struct frame_rules rules;
    if ((pass.facts->bits & HAS_LANDING_PADS) &&
        frame_rules_find(&analysis->tables, function->address, &rules) &&
        !frame_rules_visit_landing_pads(analysis->file, &rules, note_landing_pad, &pass))
        pass.facts->bits |= IS_OPAQUE;
}

static void mark_pointers(struct code_facts *analysis)
{
    const struct elf_file *file = analysis->file;
    for (size_t i = 0; i < file->section_count; i++) {
        const Elf64_Shdr *section = &file->sections[i];
        struct cursor bytes = elf_section_bytes(file, section);
        /*
         * A pointer is either the addend of a RELA relocation, or is stored in the data with its linked
         * value.
         */
        bool may_hold_pointers = (section->sh_flags & (SHF_ALLOC | SHF_EXECINSTR)) == SHF_ALLOC &&
                                 section->sh_type != SHT_DYNSYM &&
                                 ((section->sh_flags & SHF_WRITE) || file->header->e_type == ET_EXEC);
        if (section->sh_type == SHT_RELA && (section->sh_flags & SHF_ALLOC)) {
            for (Elf64_Rela relocation; cursor_read(&bytes, sizeof relocation, &relocation);)
                if (!ELF64_R_SYM(relocation.r_info))
                    mark(analysis, (uint64_t)relocation.r_addend, IS_POINTED_AT);
        } else if (may_hold_pointers) {
            cursor_take(&bytes, -section->sh_addr % sizeof(uint64_t));
            for (uint64_t word; cursor_read(&bytes, sizeof word, &word);)
                mark(analysis, word, IS_POINTED_AT);
        }
    }
    /* Other modules can reach any exported label. */
    struct elf_symbols symbols = elf_symbols(file, SHT_DYNSYM);
    Elf64_Sym symbol;
    for (size_t i = 0; elf_symbol_at(symbols, i, &symbol); i++)
        mark(analysis, symbol.st_value, IS_POINTED_AT);
}

static bool is_never_called_normally(const char *name)
{
    static const char *const prefixes[] = {UNCALLED_FUNCTION_PREFIXES, "__morestack", "OUTLINED_FUNCTION_",
                                           "ftrail_"};
    /* In C++, the static functions that ftrail's macros generate have mangled names. */
    if (span_starts_with(span_of(name), "_ZL"))
        for (name += strlen("_ZL"); is_digit(*name);)
            name++;
    for (size_t i = 0; i < COUNT_OF(prefixes); i++)
        if (span_starts_with(span_of(name), prefixes[i]))
            return true;
    return false;
}

/*
 * Sets an obstacle if the function's name or its unwind rules show that it is not entered by an ordinary
 * call.
 */
static void examine_entry(const struct code_facts *analysis, struct function *function)
{
    struct frame_rules rules;
    bool has_rules = frame_rules_find(&analysis->tables, function->address, &rules);
    const struct rule_row *row = &rules.row;
    if (!function->name && has_rules)
        function->size = (uint32_t)min_u64(rules.function_end - function->address, UINT32_MAX);
    struct cursor code = code_from(analysis, function, function->address);
    if (has_rules && rules.function_start == function->address && function->size <= cursor_left(&code) &&
        function->size <= rules.function_end - function->address)
        facts_of(analysis, function)->bits |= HAS_RULES;
    if (has_rules && rules.handler.language_data)
        facts_of(analysis, function)->bits |= HAS_LANDING_PADS;
    if (function->address == analysis->file->header->e_entry ||
        (function->name && is_never_called_normally(function->name)))
        set_obstacle(function, OBSTACLE_NOT_CALLED);
    else if (!function->size)
        set_obstacle(function, OBSTACLE_NO_SIZE);
    else if (has_rules ? !rule_is_frameless(&row->address) || rules.is_signal_frame ||
                             row->registers[DWARF_RETURN_ADDRESS].kind != ENTRY_RETURN_ADDRESS_RULE
                       : !function->name)
        set_obstacle(function, function->name ? OBSTACLE_NOT_CALLED : OBSTACLE_PART);
}

static bool has_own_unwinder(const struct elf_file *file)
{
    return elf_section_named(file, ".gcc_except_table") && !elf_imports(file, "_Unwind_Resume") &&
           (elf_imports(file, "_dl_find_object") || elf_imports(file, "dl_iterate_phdr"));
}

static bool looks_like_part(const struct function *function, const struct function_facts *facts)
{
    return !function->name && !(facts->bits & IS_CALLED) &&
           ((facts->bits & IS_BRANCHED_TO) || (facts->partner && facts->partner == facts->table_user) ||
            (!(facts->bits & IS_POINTED_AT) && (!facts->jumper || (facts->bits & JUMPS_INTO_OTHER))));
}

static void drop_site(struct function *function, enum obstacle obstacle)
{
    function->obstacle = obstacle;
    function->site_bytes = 0;
    function->late = (struct late_entry){0};
    function->hop = (struct hop){0};
    function->is_relocated = function->was_analysed = false;
}

static int mark_usdt_sites(const struct code_facts *analysis)
{
    struct usdt_notes notes;
    int result = usdt_notes_init(&notes, analysis->file);
    for (size_t i = 0; i < notes.count; i++)
        set_code_bit(analysis, analysis->usdt_sites, notes.items[i].address);
    usdt_notes_deinit(&notes);
    return result;
}

static int analyse_all(struct code_facts *analysis, struct departure_room *room, bool relocates)
{
    struct function_list *list = analysis->list;
    struct function *const end = list->items + list->count;
    if (!grow_departures(analysis, room) || (analysis->usdt_sites && mark_usdt_sites(analysis) < 0))
        return -ENOMEM;
    for (struct function *function = list->items; function < end; function++)
        examine_entry(analysis, function);
    mark_pointers(analysis);
    for (size_t i = 0; i < list->count; i++)
        analyse_function(analysis, room, i);
    if (room->has_run_out)
        return -ENOMEM;
    for (struct function *function = list->items; function < end; function++) {
        if (function->site_bytes)
            function->obstacle = OBSTACLE_NONE;
        else if (looks_like_part(function, facts_of(analysis, function)))
            function->obstacle = OBSTACLE_PART;
    }
    departures_add_facts(analysis);
    for (struct function *function = list->items; function < end; function++) {
        if (function->site_bytes)
            continue;
        choose_entry(analysis, function);
        if (!relocates && function->obstacle != OBSTACLE_PART)
            drop_site(function, OBSTACLE_NONE);
    }
    int result = choose_exits(analysis);
    for (struct function *function = list->items; function < end; function++)
        if (function->reads_return_address && function->was_analysed && !function->has_exits_in_place)
            drop_site(function, OBSTACLE_READS_RETURN_ADDRESS);
    return result;
}

int analyse_branches(struct function_list *list, const struct elf_file *file, unsigned extras)
{
    if (!list->count)
        return 0;
    const struct function *last = &list->items[list->count - 1];
    struct code_facts analysis = {
        .file = file,
        .list = list,
        .tables = unwind_tables_of(file),
        .start = list->items->address,
        /* A jump table's entry for a case that cannot happen may lead to the very end of a function. */
        .size = last->address - list->items->address + max_u64(last->size, RELOCATION_WINDOW_BYTES * 2) + 1,
        .fentry = functions_are_counted_for_gprof(file) ? (struct import_places){0}
                                                        : library_import_places(file, "__fentry__"),
    };
    if (analysis.size > CODE_MAX_BYTES)
        return -ENOMEM;
    analysis.decoder = decoder_create();
    if (!analysis.decoder)
        return -errno;
    size_t bit_bytes = analysis.size / 8 + 1;
    struct departure_room room = {.wants_landings = has_own_unwinder(file)};
    analysis.marks = pages_create(3 * bit_bytes);
    analysis.functions = pages_create(list->count * sizeof *analysis.functions);
    int result = -ENOMEM;
    if (analysis.marks && analysis.functions) {
        analysis.taken = analysis.marks + bit_bytes;
        analysis.usdt_sites = extras & FUNCTIONS_WITH_USDT ? analysis.taken + bit_bytes : NULL;
        result = analyse_all(&analysis, &room, extras & FUNCTIONS_BY_RELOCATION);
    }
    pages_destroy(analysis.marks, 3 * bit_bytes);
    pages_destroy(analysis.functions, list->count * sizeof *analysis.functions);
    pages_destroy(analysis.departures, room.capacity * sizeof *analysis.departures);
    decoder_destroy(analysis.decoder);
    return result;
}
