/* What the branch analysis has learnt of a module's code, for the files that choose windows from it. */
#pragma once

#include "arch/decoder.h"
#include "elf/frame_rules.h"
#include "elf/functions.h"
#include "elf/library_calls.h"

enum function_fact {
    IS_CALLED = 1,
    IS_POINTED_AT = 2,
    /* Other code jumps to its start, conditionally or with a frame still open, so not as a tail call. */
    IS_BRANCHED_TO = 4,
    USES_RED_ZONE = 8,
    JUMPS_INTO_OTHER = 16,
    RETURNS = 32, /* itself, or by a tail call */
    /* A caller reads the CPU's flags after calling it, which matters only if it also RETURNS. */
    HAS_ITS_FLAGS_READ = 64,
    HAS_RULES = 128, /* one entry of the unwind tables covers all of it */
    HAS_LANDING_PADS = 256,
    HAS_TABLE = 512,   /* a jump table has been found that leads into it */
    HAS_LABELS = 1024, /* something points at an address within it */
    IS_OPAQUE = 2048,  /* it may have ways in or out that the analysis does not see */
};

struct function_facts {
    uint32_t partner; /* 1 + the index of the part that it jumps to, such as its .cold one */
    uint32_t jumper;  /* 1 + the index of a function or part that jumps to its start */
    /* 1 + the index of the last function whose table points at its start. Earlier ones may have been read too
     * far. */
    uint32_t table_user;
    /* The targets of jumps that start and end within RELOCATION_WINDOW_BYTES of its site, and have no mark.
     */
    uint32_t near_targets;
    uint32_t first_departure;
    uint16_t bits;
};

enum departure_kind {
    DEPARTURE_RETURN,
    DEPARTURE_JUMP,
    DEPARTURE_INDIRECT_JUMP,
    DEPARTURE_JUMP_ON,
    DEPARTURE_TABLE_ENTRY, /* it may have been read from beyond its table's end */
    DEPARTURE_LANDING,
    /* Code at `target` that the instruction before it does not go on to. Any padding starts at `address`. */
    DEPARTURE_ISLAND,
    DEPARTURE_USDT, /* the NOP of a USDT site */
};

#define LENGTHS_KEPT 10

/* An instruction that may leave its function, or a place where control arrives. */
struct departure {
    uint64_t address;
    uint64_t target;
    uint32_t function;
    uint8_t kind;
    bool is_frameless;
    uint8_t lengths_before[LENGTHS_KEPT]; /* of the instructions before it, the nearest first; 0 if there is
                                             none */
};

struct code_facts {
    const struct elf_file *file;
    struct function_list *list;
    struct decoder *decoder;
    struct unwind_tables tables;
    uint64_t start;
    uint64_t size;
    /* Each has a bit for each byte of code: whether anything may lead there, and whether it is in a window.
     */
    uint8_t *marks;
    uint8_t *taken;
    uint8_t *usdt_sites; /* likewise, or NULL if none are wanted */
    struct function_facts *functions;
    struct import_places fentry;
    struct departure *departures; /* in the order of their functions */
    size_t departure_count;
    size_t current; /* the index of the function that is being decoded, in which most of its jumps land */
};

static inline bool is_code(const struct code_facts *code, uint64_t address)
{
    return address - code->start < code->size;
}

static inline bool code_bit(const struct code_facts *code, const uint8_t *bits, uint64_t address)
{
    return is_code(code, address) && (bits[(address - code->start) / 8] >> (address - code->start) % 8 & 1);
}

static inline void set_code_bit(const struct code_facts *code, uint8_t *bits, uint64_t address)
{
    if (is_code(code, address))
        bits[(address - code->start) / 8] |= 1U << (address - code->start) % 8;
}

static inline struct function_facts *facts_of(const struct code_facts *code, const struct function *function)
{
    return &code->functions[function - code->list->items];
}

/* Whether the function may have windows anywhere but at its very start. */
static inline bool is_understood(const struct code_facts *code, const struct function *function)
{
    return (facts_of(code, function)->bits & (HAS_RULES | IS_OPAQUE)) == HAS_RULES;
}

static inline uint64_t site_of(const struct function *function)
{
    return function->address + function->site_offset;
}

static inline void set_obstacle(struct function *function, enum obstacle obstacle)
{
    function->obstacle = function->obstacle ? function->obstacle : obstacle;
}

static inline bool rule_is_frameless(const struct rule *frame)
{
    return frame->kind == RULE_IN_REGISTER && frame->number == DWARF_STACK_POINTER &&
           frame->value == CALL_PUSHED_BYTES;
}

/* The code from an address in the function up to the next function's start. */
struct cursor code_from(const struct code_facts *code, const struct function *function, uint64_t address);

/* Whether anything but the previous instruction may lead to an address from `start` up to `end`. */
bool code_has_target(const struct code_facts *code, const struct function *function, uint64_t start,
                     uint64_t end);

struct window_instruction {
    struct instruction instruction;
    struct side_effects effects;
    bool is_movable; /* it can be relocated, and cannot fault */
    bool is_plain;   /* it can run anywhere as it is, or is a return */
};

/* Returns whether there is an instruction at the address. */
bool window_read(const struct code_facts *code, const struct function *function, uint64_t address,
                 struct window_instruction *read);

struct window_extent {
    uint8_t bytes; /* 0 if there is no such window */
    bool is_plain;
    bool is_one_instruction;
};

/* The shortest window of `least` bytes or more that starts at the address, is movable, and that nothing leads
 * into. */
struct window_extent window_from(const struct code_facts *code, const struct function *function,
                                 uint64_t start, size_t least);

/* Whether any of these addresses is in a window or a hop; and the function that makes it so. */
bool code_is_taken(const struct code_facts *code, uint64_t start, uint64_t end);
void code_take(const struct code_facts *code, uint64_t start, uint64_t end);
void code_give_back(const struct code_facts *code, uint64_t start, uint64_t end);

/* Gives the function, which has no patch site, either a site or an obstacle (entry_windows.c). */
void choose_entry(const struct code_facts *code, struct function *function);
/* Tries a window that needs a hop, for a function with OBSTACLE_MAY_FAULT. */
void choose_short_entry(const struct code_facts *code, struct function *function);
/* Finds and takes a hop for the function's window at this address (hops.c). Its offset is 0 if there is none.
 */
struct hop choose_hop(const struct code_facts *code, const struct function *function, uint64_t window);
/* Fills the list's exits, once all sites are chosen (exit_windows.c). Returns 0 or -ENOMEM. */
int choose_exits(const struct code_facts *code);
/* Fills the list's USDT windows, from the room that the other windows have left (usdt/windows.c). Fails
 * likewise. */
int choose_usdt_windows(const struct code_facts *code);
/* Tries again for the sites that found no room, once all other hops are chosen. */
void choose_usdt_hops(const struct code_facts *code);
