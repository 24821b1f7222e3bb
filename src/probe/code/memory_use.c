/*
 * A fetch is a chain of pointers that ends in some bytes. The walk follows those pointers from register to
 * register and through the frame, along the function's branches and into its direct calls. One path that
 * reads the bytes is enough, since the caller cannot know that it is not taken. A pointer that the walk loses
 * proves nothing.
 */
#include "probe/code/memory_use.h"

#include "base/id_map.h"

#include <string.h>

#define MOST_STEPS 20000
#define MOST_SPILLS 4
#define WORD ((int64_t)sizeof(uint64_t))

static const uint8_t argument_registers[] = {ARGUMENT_REGISTERS};

struct pointer {
    uint8_t level; /* N for the pointer that the chain's Nth offset is added to; 0 for any other value */
    bool was_set;  /* by the code, and not merely left from the entry */
    int64_t offset;
};

/* A pointer that the code has put in its frame. */
struct spill {
    int64_t place; /* from the stack pointer */
    struct pointer pointer;
};

struct path {
    uint64_t address;
    bool is_conditional;
    struct pointer registers[GENERAL_REGISTERS];
    struct spill spills[MOST_SPILLS];
};

struct pointer_walk {
    const struct callee_file *file;
    int64_t offsets[FETCH_MAX_STEPS + 2];
    uint8_t levels;
    bool is_global; /* the first pointer is 0 */
    bool is_return;
    bool is_text;
    bool has_advanced; /* a pointer to the text has moved on from its start */
    /* What is known of the objects that the pointers lead to. See is_taken_as_read(). */
    uint16_t read_levels; /* a bit for each level at which something is read */
    bool is_overwritten;
    bool is_first_link_overwritten;
    bool calls_unknown_code;
    uint64_t missing; /* a bit for each byte that has not been seen to be read */
    struct id_map visited;
    ARRAY(struct path) paths;
};

static uint64_t bits_between(int64_t first, int64_t end)
{
    if (end <= 0 || first >= 64)
        return 0;
    return (end < 64 ? (UINT64_C(1) << end) - 1 : UINT64_MAX) & (UINT64_MAX << (first > 0 ? first : 0));
}

static struct pointer pointer_in(const struct path *path, unsigned number)
{
    return number < GENERAL_REGISTERS ? path->registers[number] : (struct pointer){0};
}

static bool is_at_end(const struct pointer_walk *walk, struct pointer pointer)
{
    return pointer.level == walk->levels && pointer.offset == walk->offsets[walk->levels - 1];
}

/* Compilers know what libc's functions read, so only those that read text count. */
static void note_library_call(struct pointer_walk *walk, const struct path *path, const struct step *step)
{
    static const struct {
        const char *names;
        uint8_t arguments; /* a bit for each argument whose text it reads */
        bool is_variadic;
    } readers[] = {
        {" strlen strnlen strchr strrchr memchr strdup strndup puts fputs fwrite vprintf atoi atol strtol "
         "strtoul strtod getenv open open64 stat "
         "stat64 access unlink opendir ",
         0x1, false},
        {" strcmp strcasecmp strncmp strncasecmp strstr strspn strcspn strpbrk memcmp bcmp fopen fopen64 ",
         0x3, false},
        {" strcpy stpcpy strcat strncpy __strcpy_chk memcpy memmove __memcpy_chk openat openat64 write send "
         "vfprintf ",
         0x2, false},
        {" printf fprintf dprintf sprintf snprintf syslog __printf_chk __fprintf_chk __snprintf_chk ", 0x3e,
         true},
    };
    const char *import = step->access.is_absolute
                             ? machine_code_import_at(&walk->file->code, (uint64_t)step->access.offset)
                             : NULL;
    if (!import)
        return;
    AUTO_FREE char *word = string_format(" %s ", import);
    if (strstr(" memset memcpy memmove ", word)) {
        uint8_t written = path->registers[argument_registers[0]].level;
        walk->is_overwritten |= written == walk->levels;
        walk->is_first_link_overwritten |= written == 1;
        if (strcmp(import, "memset") != 0)
            walk->read_levels |= 1U << path->registers[argument_registers[1]].level;
    }
    for (size_t i = 0; walk->is_text && i < COUNT_OF(readers); i++) {
        for (size_t at = 0; at < COUNT_OF(argument_registers) && strstr(readers[i].names, word); at++) {
            struct pointer pointer = path->registers[argument_registers[at]];
            if ((readers[i].arguments >> at & 1) && is_at_end(walk, pointer) &&
                (pointer.was_set || !readers[i].is_variadic)) {
                walk->missing = 0;
                walk->has_advanced = true;
            }
        }
    }
}

/* False if the path overwrites the bytes, so that a later read says nothing of the caller's. */
static bool note_access(struct pointer_walk *walk, const struct path *path,
                        const struct memory_access *access, struct pointer place)
{
    walk->read_levels |= (unsigned)access->reads << place.level;
    walk->is_first_link_overwritten |= access->writes && place.level == 1 &&
                                       place.offset < walk->offsets[0] + WORD &&
                                       walk->offsets[0] < place.offset + access->bytes;
    if (place.level != walk->levels || (access->is_indexed && !walk->is_text))
        return true;
    int64_t first = place.offset - walk->offsets[walk->levels - 1];
    uint64_t bytes = bits_between(first, first + access->bytes) & walk->missing;
    walk->has_advanced |= access->reads && access->is_indexed && (first == 0 || first == 1);
    if (access->reads || (access->writes && walk->is_return && !path->is_conditional))
        walk->missing &= ~bytes;
    bool overwrites = access->writes && (bytes & walk->missing);
    walk->is_overwritten |= overwrites;
    return !overwrites;
}

/* What the instruction leaves in its first operand. `place` is the address of its operand in memory. */
static struct pointer result_of(const struct pointer_walk *walk, const struct path *path,
                                const struct step *step, struct pointer place)
{
    if (step->to.bytes != WORD || step->access.is_indexed)
        return (struct pointer){0};
    if (step->effect == EFFECT_ADDRESS)
        return place;
    if (step->effect == EFFECT_ADD) {
        struct pointer sum = pointer_in(path, step->to.number);
        sum.offset += step->constant;
        return sum;
    }
    if (step->effect != EFFECT_COPY || step->from.bytes != WORD)
        return (struct pointer){0};
    if (!step->from.is_memory)
        return pointer_in(path, step->from.number);
    for (const struct spill *spill = path->spills; spill < path->spills + MOST_SPILLS; spill++)
        if (spill->pointer.level && step->access.base == DWARF_STACK_POINTER &&
            spill->place == step->access.offset)
            return spill->pointer;
    bool is_next =
        place.level && place.level < walk->levels && place.offset == walk->offsets[place.level - 1];
    return (struct pointer){.level = is_next ? place.level + 1 : 0};
}

static void move_spills(struct path *path, int64_t stack_change)
{
    for (struct spill *spill = path->spills; spill < path->spills + MOST_SPILLS; spill++) {
        spill->place -= stack_change;
        if (spill->place < 0)
            spill->pointer.level = 0;
    }
}

/* `stored` is what the instruction leaves in its first operand. */
static void note_spills(struct path *path, const struct step *step, struct pointer stored)
{
    const struct memory_access *access = &step->access;
    if (step->effect == EFFECT_PUSH || step->effect == EFFECT_POP) {
        move_spills(path, step->effect == EFFECT_POP ? WORD : -WORD);
    } else if (flow_is_call(step->flow)) {
        move_spills(path, -CALL_PUSHED_BYTES);
    } else if (step->writes & REGISTER_BIT(DWARF_STACK_POINTER)) {
        move_spills(path, step->effect == EFFECT_ADD ? step->constant : INT32_MAX);
    } else if (access->writes && access->base == DWARF_STACK_POINTER && !access->is_indexed) {
        struct spill *vacant = NULL;
        for (struct spill *spill = path->spills; spill < path->spills + MOST_SPILLS; spill++) {
            if (spill->place < access->offset + access->bytes && access->offset < spill->place + WORD)
                spill->pointer.level = 0;
            vacant = spill->pointer.level ? vacant : spill;
        }
        if (vacant && step->effect == EFFECT_COPY)
            *vacant = (struct spill){access->offset, stored};
    }
}

static bool execute(struct pointer_walk *walk, struct path *path, const struct step *step)
{
    struct pointer place = step->access.is_absolute ? (struct pointer){.level = walk->is_global}
                                                    : pointer_in(path, step->access.base);
    place.offset += step->access.offset;
    if (!note_access(walk, path, &step->access, place))
        return false;
    struct pointer result = result_of(walk, path, step, place);
    note_spills(path, step, result);
    struct pointer stack = path->registers[DWARF_STACK_POINTER];
    for (unsigned number = 0; number < GENERAL_REGISTERS; number++)
        if (step->writes & REGISTER_BIT(number))
            path->registers[number].level = 0;
    if (step->effect == EFFECT_PUSH || step->effect == EFFECT_POP || flow_is_call(step->flow)) {
        int64_t bytes = flow_is_call(step->flow) ? CALL_PUSHED_BYTES : WORD;
        stack.offset += step->effect == EFFECT_POP ? bytes : -bytes;
        path->registers[DWARF_STACK_POINTER] = stack;
    }
    if (!step->to.is_memory && step->to.number < GENERAL_REGISTERS) {
        result.was_set = true;
        path->registers[step->to.number] = result;
        result.offset--;
        walk->has_advanced |= is_at_end(walk, result);
    }
    return true;
}

static void branch_to(struct pointer_walk *walk, struct path path, uint64_t address)
{
    bool has_pointer = walk->is_global;
    for (unsigned number = 0; number < GENERAL_REGISTERS; number++)
        has_pointer |= path.registers[number].level;
    for (size_t i = 0; i < MOST_SPILLS; i++)
        has_pointer |= path.spills[i].pointer.level;
    path.address = address;
    if (has_pointer)
        ARRAY_PUSH(walk->paths, path);
}

static void follow(struct pointer_walk *walk, struct path path)
{
    struct step step;
    while ((uint32_t)path.address && !id_map_find(&walk->visited, (uint32_t)path.address) &&
           walk->visited.count < MOST_STEPS && machine_code_step(&walk->file->code, path.address, &step)) {
        /* A stub of the PLT is shared by calls with different arguments. */
        if (step.flow != FLOW_INDIRECT_JUMP && (step.reads || step.writes || step.target))
            id_map_add(&walk->visited, (uint32_t)path.address, 0);
        if (step.flow == FLOW_INDIRECT_CALL || step.flow == FLOW_INDIRECT_JUMP)
            note_library_call(walk, &path, &step);
        /* A call through a register, or through the stack, may be of a function that the compiler knows. */
        walk->calls_unknown_code |= step.flow == FLOW_INDIRECT_CALL && step.access.reads &&
                                    !step.access.is_absolute && step.access.base != DWARF_STACK_POINTER &&
                                    step.access.base != DWARF_FRAME_POINTER;
        if (!execute(walk, &path, &step) || step.flow == FLOW_END || step.flow == FLOW_INDIRECT_JUMP)
            return;
        path.is_conditional |= step.flow == FLOW_BRANCH;
        if (step.flow == FLOW_BRANCH || step.flow == FLOW_CALL)
            branch_to(walk, path, step.target);
        if (flow_is_call(step.flow)) {
            for (unsigned number = 0; number < GENERAL_REGISTERS; number++)
                if (!(PRESERVED_REGISTERS & REGISTER_BIT(number)))
                    path.registers[number].level = 0;
            path.registers[DWARF_STACK_POINTER].offset += CALL_PUSHED_BYTES;
            move_spills(&path, CALL_PUSHED_BYTES);
        }
        path.address = step.flow == FLOW_JUMP ? step.target : step.next;
        /* Another function follows a call that never returns. */
        if (step.flow != FLOW_JUMP && callee_file_symbol_at(walk->file, path.address))
            return;
    }
}

static bool has_read_all(const struct pointer_walk *walk)
{
    return !walk->missing && (!walk->is_text || walk->has_advanced);
}

/*
 * Whether the compiler must assume that the bytes are read, though the code is not seen to read them. LLVM
 * knows only whether a function reads an argument's object at all, which bytes of that it overwrites first,
 * and whether it reads any other memory. GCC knows each byte, unless the function calls unknown code.
 */
static bool is_taken_as_read(const struct callee *callee, const struct pointer_walk *walk,
                             bool starts_at_argument)
{
    /* The first level of a global or of the stack has other objects too. */
    if (walk->is_overwritten || (walk->levels == 1 && !starts_at_argument))
        return false;
    if (walk->read_levels >> walk->levels & 1)
        return !callee->is_gcc || walk->calls_unknown_code;
    return !callee->is_gcc && starts_at_argument && (walk->read_levels & 1U << 1) &&
           !walk->is_first_link_overwritten && walk->calls_unknown_code;
}

static bool is_read(const struct callee *callee, const struct fetch *fetch, uint64_t variable, bool is_return)
{
    struct pointer_walk walk = {.file = callee->file,
                                .is_global = fetch->value.source == FETCH_SYMBOL,
                                .is_return = is_return,
                                .is_text = fetch_is_dynamic(fetch)};
    struct path entry = {0};
    if (fetch->value.source == FETCH_STACK_ARGUMENT)
        walk.offsets[walk.levels++] =
            (int64_t)(stack_argument_offset(fetch->value.number) + fetch->value.shift / 8);
    if (fetch->value.source == FETCH_ARGUMENT)
        entry.registers[argument_registers[fetch->value.number]].level = 1;
    else if (walk.levels ||
             (fetch->value.source == FETCH_REGISTER && fetch->value.number == DWARF_STACK_POINTER))
        entry.registers[DWARF_STACK_POINTER].level = 1;
    for (size_t i = 0; i < min_u64(fetch->value.step_count, FETCH_MAX_STEPS); i++)
        walk.offsets[walk.levels++] = fetch->value.offsets[i];
    if (walk.is_global)
        walk.offsets[0] += (int64_t)variable;
    int64_t bytes = walk.is_text ? 1 : fetch->size * (int64_t)max_u64(fetch->item_count, 1);
    walk.missing = fetch->bit_count
                       ? bits_between(fetch->bit_offset / 8, (fetch->bit_offset + fetch->bit_count + 7) / 8)
                       : bits_between(0, bytes);
    branch_to(&walk, entry, callee->start);
    for (size_t i = 0; i < walk.paths.count && !has_read_all(&walk); i++)
        follow(&walk, walk.paths.items[i]);
    id_map_deinit(&walk.visited);
    free(walk.paths.items);
    return (bytes <= 64 && has_read_all(&walk)) ||
           is_taken_as_read(callee, &walk, !walk.is_global && !entry.registers[DWARF_STACK_POINTER].level);
}

bool memory_may_be_stale(const struct callee *callee, const struct fetch *fetch, uint64_t variable,
                         bool is_return)
{
    return callee->was_analysed && callee_has_informed_caller(callee) &&
           !is_read(callee, fetch, variable, is_return);
}
