/*
 * Relocating a function's first instructions is safe if nothing leads into them except calls of the function,
 * and if the function is entered by an ordinary call. So one pass decodes all of the module's code, and marks
 * every address that a jump, a jump table, an operand or a pointer in the data could lead to. A needless mark
 * is harmless, except that it leaves a function untraced.
 *
 * A part is a piece of code that has a symbol or unwind rules of its own, but belongs to another function,
 * which jumps into it. GCC's .cold sections are the usual example.
 */
#include "elf/branch_analysis.h"

#include "arch/relocation.h"
#include "base/pages.h"
#include "base/span.h"
#include "elf/frame_rules.h"
#include "elf/library_calls.h"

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

enum function_fact {
    IS_CALLED = 1,
    IS_POINTED_AT = 2,
    /* Other code jumps to its start, conditionally or with a frame still open, so not as a tail call. */
    IS_BRANCHED_TO = 4,
    USES_RED_ZONE = 8,
    JUMPS_INTO_OTHER = 16,
    RETURNS = 32,
    /* A caller reads the CPU's flags after calling it, which matters only if it also RETURNS. */
    HAS_ITS_FLAGS_READ = 64,
};

struct function_facts {
    uint32_t partner; /* 1 + the index of the part that it jumps to, such as its .cold one */
    uint32_t jumper;  /* 1 + the index of a function or part that jumps to its start */
    uint8_t bits;
};

struct branch_analysis {
    const struct elf_file *file;
    struct function_list *list;
    struct decoder *decoder;
    struct unwind_tables tables;
    uint64_t start;
    uint64_t size;
    uint8_t *marks; /* a bit for each byte of code */
    struct function_facts *facts;
    struct import_places fentry;
};

/* The state of the pass over one function. */
struct function_pass {
    struct branch_analysis *analysis;
    struct function *function;
    struct function_facts *facts;
    uint64_t bases[LABEL_BASES];
    struct frame_rules rules;
    bool has_rules;
    bool has_callers_flags;
    uint64_t flags_from; /* the callee that last set the CPU's flags, or 0 if an instruction did */
};

static void set_obstacle(struct function *function, enum obstacle obstacle)
{
    function->obstacle = function->obstacle ? function->obstacle : obstacle;
}

/*
 * Returns the index of the last function that starts at or before `address`, which must be within the code.
 */
static size_t index_of_function_at(const struct function_list *list, uint64_t address)
{
    size_t after = 1;
    for (size_t end = list->count; after < end;) {
        size_t middle = after + (end - after) / 2;
        if (list->items[middle].address <= address)
            after = middle + 1;
        else
            end = middle;
    }
    return after - 1;
}

static bool is_code(const struct branch_analysis *analysis, uint64_t address)
{
    return address - analysis->start < analysis->size;
}

static void mark(struct branch_analysis *analysis, uint64_t address, enum function_fact fact)
{
    if (!is_code(analysis, address))
        return;
    size_t index = index_of_function_at(analysis->list, address);
    if (analysis->list->items[index].address == address)
        analysis->facts[index].bits |= fact;
    else
        analysis->marks[(address - analysis->start) / 8] |= 1U << (address - analysis->start) % 8;
}

static bool is_marked(const struct branch_analysis *analysis, uint64_t address)
{
    return is_code(analysis, address) &&
           (analysis->marks[(address - analysis->start) / 8] >> (address - analysis->start) % 8 & 1);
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

static bool is_frameless(const struct rule *frame)
{
    return frame->number == DWARF_STACK_POINTER && frame->value == CALL_PUSHED_BYTES;
}

static void note_jump(struct function_pass *pass, uint64_t target, bool is_conditional)
{
    struct branch_analysis *analysis = pass->analysis;
    if (target == pass->function->address)
        set_obstacle(pass->function, OBSTACLE_ENTERED_EARLY);
    mark(analysis, target, is_conditional ? IS_BRANCHED_TO : 0);
    if (is_in_function(pass, target) || !is_code(analysis, target))
        return;
    size_t index = index_of_function_at(analysis->list, target);
    const struct function *other = &analysis->list->items[index];
    bool is_start = other->address == target;
    pass->facts->bits |= is_start ? 0 : JUMPS_INTO_OTHER;
    if (!is_start || other->obstacle == OBSTACLE_PART || (is_conditional && !other->name))
        pass->facts->partner = (uint32_t)index + 1;
    if (is_start && (!analysis->facts[index].jumper || pass->function->obstacle == OBSTACLE_PART))
        analysis->facts[index].jumper = (uint32_t)(pass->function - analysis->list->items) + 1;
    /* A hook at the target would overwrite what the jumping function keeps in the red zone. */
    if (is_start && (pass->facts->bits & USES_RED_ZONE))
        analysis->facts[index].bits |= IS_BRANCHED_TO;
}

/*
 * A jump table's length is not known, so entries are read for as long as they lead to this function, to a
 * part, or to the start of another function.
 */
static void follow_table(struct function_pass *pass, uint64_t table, size_t entry_bytes, uint64_t base)
{
    struct branch_analysis *analysis = pass->analysis;
    struct cursor entries = elf_bytes_at(analysis->file, table, PF_R);
    for (size_t count = 0; count < TABLE_MAX_ENTRIES && cursor_left(&entries) >= entry_bytes; count++) {
        uint64_t target = base + cursor_integer(&entries, entry_bytes, true);
        if (!is_code(analysis, target))
            return;
        const struct function *holder = &analysis->list->items[index_of_function_at(analysis->list, target)];
        if (holder == pass->function || holder->obstacle == OBSTACLE_PART)
            note_jump(pass, target, true);
        else if (!holder->name)
            mark(analysis, target, pass->facts->bits & USES_RED_ZONE ? IS_BRANCHED_TO : 0);
        else if (target != holder->address)
            return;
    }
}

static void note_operand(struct function_pass *pass, const struct instruction *instruction)
{
    struct branch_analysis *analysis = pass->analysis;
    uint64_t reference = instruction->reference;
    bool is_fixed = analysis->file->header->e_type == ET_EXEC;
    if (is_fixed)
        mark(analysis, instruction->constant, IS_POINTED_AT);
    if (!reference)
        return;
    /* Even a plain read counts, because code that reads its own bytes must find them unchanged. */
    mark(analysis, reference, IS_POINTED_AT);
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
    for (size_t i = 0; i < LABEL_BASES && pass->bases[i]; i++)
        follow_table(pass, instruction->reference, sizeof(int32_t), pass->bases[i]);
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
        set_obstacle(pass->function, OBSTACLE_READS_RETURN_ADDRESS);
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
        if (is_in_function(pass, target) && target != pass->function->address)
            set_obstacle(pass->function, OBSTACLE_NOT_CALLED);
    } else if (address - site >= RELOCATION_WINDOW_BYTES || target - site >= RELOCATION_WINDOW_BYTES ||
               !is_in_function(pass, address) || !is_in_function(pass, target)) {
        const struct rule *frame = is_in_function(pass, target) ? NULL : frame_at(pass, address);
        note_jump(pass, target, instruction->flow != FLOW_JUMP || (frame && !is_frameless(frame)));
    }
}

/* Returns the code from a function's start to the next function's. */
static struct cursor code_of(const struct branch_analysis *analysis, const struct function *function)
{
    struct cursor code = elf_bytes_at(analysis->file, function->address, PF_X);
    bool is_last = function + 1 == analysis->list->items + analysis->list->count;
    uint64_t room = is_last ? round_up(function->size, 16) : function[1].address - function->address;
    return cursor_over(code.at, min_u64(cursor_left(&code), room));
}

/*
 * Decodes the function, and returns whether it has an indirect jump. If so, a second pass with `for_tables`
 * follows its jump tables, from the labels that the first pass has found.
 */
static bool decode_function(struct function_pass *pass, bool for_tables)
{
    struct cursor code = code_of(pass->analysis, pass->function);
    bool jumps_indirectly = false;
    for (uint64_t address = pass->function->address; cursor_left(&code);) {
        struct instruction instruction;
        if (!decode(pass->analysis->decoder, code, address, &instruction)) {
            instruction = (struct instruction){.length = INSTRUCTION_ALIGNMENT};
            if (is_in_function(pass, address))
                set_obstacle(pass->function, OBSTACLE_UNDECODABLE);
        }
        jumps_indirectly |= instruction.flow == FLOW_INDIRECT_JUMP && !instruction.is_relative;
        if (for_tables)
            note_table(pass, &instruction);
        else if (instruction.target)
            note_target(pass, address, &instruction);
        else
            note_operand(pass, &instruction);
        if (!for_tables && is_in_function(pass, address))
            note_flags(pass, &instruction);
        if (!for_tables && instruction.stack_register && is_in_function(pass, address))
            note_stack_use(pass, address, &instruction);
        cursor_take(&code, instruction.length);
        address += instruction.length;
    }
    return jumps_indirectly;
}

static void analyse_function(struct branch_analysis *analysis, size_t index)
{
    struct function_pass pass = {analysis, &analysis->list->items[index], &analysis->facts[index],
                                 .has_rules = true, .has_callers_flags = true};
    if (decode_function(&pass, false))
        decode_function(&pass, true);
}

static void mark_pointers(struct branch_analysis *analysis)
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
static void examine_entry(const struct branch_analysis *analysis, struct function *function)
{
    struct frame_rules rules;
    bool has_rules = frame_rules_find(&analysis->tables, function->address, &rules);
    const struct rule_row *row = &rules.row;
    if (!function->name && has_rules)
        function->size = (uint32_t)min_u64(rules.function_end - function->address, UINT32_MAX);
    if (function->address == analysis->file->header->e_entry ||
        (function->name && is_never_called_normally(function->name)))
        set_obstacle(function, OBSTACLE_NOT_CALLED);
    else if (!function->size)
        set_obstacle(function, OBSTACLE_NO_SIZE);
    else if (has_rules ? row->address.kind != RULE_IN_REGISTER || !is_frameless(&row->address) ||
                             rules.is_signal_frame ||
                             row->registers[DWARF_RETURN_ADDRESS].kind != ENTRY_RETURN_ADDRESS_RULE
                       : !function->name)
        set_obstacle(function, function->name ? OBSTACLE_NOT_CALLED : OBSTACLE_PART);
}

static bool looks_like_part(const struct function *function, const struct function_facts *facts)
{
    return !function->name && !(facts->bits & IS_CALLED) &&
           ((facts->bits & IS_BRANCHED_TO) ||
            (!(facts->bits & IS_POINTED_AT) && (!facts->jumper || (facts->bits & JUMPS_INTO_OTHER))));
}

/*
 * Returns the length of the call of __fentry__ at `site`, or 0. Unless the program writes a gprof profile,
 * that call does nothing that the function needs, so it can be overwritten without relocation.
 */
static size_t fentry_bytes(const struct branch_analysis *analysis, struct cursor code, uint64_t site)
{
    struct instruction first;
    if (!analysis->fentry.slot || !decode(analysis->decoder, code, site, &first) || !flow_is_call(first.flow))
        return 0;
    return first.reference == analysis->fentry.slot ||
                   (first.target && first.target == analysis->fentry.entry)
               ? first.length
               : 0;
}

static void choose_site(const struct branch_analysis *analysis, struct function *function,
                        const struct function_facts *facts)
{
    if (looks_like_part(function, facts))
        function->obstacle = OBSTACLE_PART;
    if (facts->jumper && facts->jumper == facts->partner)
        set_obstacle(function, OBSTACLE_ENTERED_EARLY);
    if ((facts->bits & RETURNS) && (facts->bits & HAS_ITS_FLAGS_READ))
        set_obstacle(function, OBSTACLE_PASSES_FLAGS);
    if (function->obstacle)
        return;
    struct cursor code = code_of(analysis, function);
    uint64_t site = function->address + function->site_offset;
    cursor_take(&code, function->site_offset);
    size_t skipped = fentry_bytes(analysis, code, site);
    size_t size = skipped ? skipped : relocation_measure(analysis->decoder, function, code);
    for (size_t at = 0; at < size; at++)
        if (is_marked(analysis, site + at))
            set_obstacle(function, OBSTACLE_ENTERED_EARLY);
    if (function->obstacle)
        return;
    function->site_bytes = (uint8_t)size;
    function->is_relocated = !skipped;
    function->was_analysed = true;
}

static void analyse_all(struct branch_analysis *analysis)
{
    struct function_list *list = analysis->list;
    for (size_t i = 0; i < list->count; i++)
        examine_entry(analysis, &list->items[i]);
    mark_pointers(analysis);
    for (size_t i = 0; i < list->count; i++)
        analyse_function(analysis, i);
    for (size_t i = 0; i < list->count; i++) {
        if (list->items[i].site_bytes)
            list->items[i].obstacle = OBSTACLE_NONE;
        else
            choose_site(analysis, &list->items[i], &analysis->facts[i]);
    }
}

int analyse_branches(struct function_list *list, const struct elf_file *file)
{
    if (!list->count)
        return 0;
    const struct function *last = &list->items[list->count - 1];
    struct branch_analysis analysis = {
        .file = file,
        .list = list,
        .tables = unwind_tables_of(file),
        .start = list->items->address,
        .size = last->address - list->items->address + max_u64(last->size, RELOCATION_WINDOW_BYTES * 2),
        .fentry = functions_are_counted_for_gprof(file) ? (struct import_places){0}
                                                        : library_import_places(file, "__fentry__"),
    };
    if (analysis.size > CODE_MAX_BYTES)
        return -ENOMEM;
    analysis.decoder = decoder_create();
    if (!analysis.decoder)
        return -errno;
    analysis.marks = pages_create(analysis.size / 8 + 1);
    analysis.facts = pages_create(list->count * sizeof *analysis.facts);
    int result = analysis.marks && analysis.facts ? 0 : -ENOMEM;
    if (result == 0)
        analyse_all(&analysis);
    pages_destroy(analysis.marks, analysis.size / 8 + 1);
    pages_destroy(analysis.facts, list->count * sizeof *analysis.facts);
    decoder_destroy(analysis.decoder);
    return result;
}
