/*
 * A *fetch* says how to get one value from a program, and what type it has. It is written as an argument of a
 * probe: [NAME=]VALUE[:TYPE][?]. Probes and the function graph's arguments both use lists of them.
 */
#pragma once

#include "base/span.h"

#define FETCH_LIMIT 32 /* in one list */
#define FETCH_NAME_BYTES 64
#define FETCH_MAX_STEPS 8
#define FETCH_MAX_ITEMS 64
#define FETCH_FIXED_MAX_BYTES 1024
/* How many words of stack arguments can be saved at a call's entry, for a probe of its return. */
#define FETCH_KEPT_STACK_WORDS 8
#define LIBCXX_STRING_TYPE "libcxx_string"
#define NULLABLE_STRING_TYPE "cstring"
#define UNKNOWN_VALUE "$unknown"
/* What a string's field holds when its fetch has faulted. */
#define FETCHED_FAULT_TEXT "(fault)"
#define FETCHED_NULL_TEXT "NULL"

enum fetch_source {
    FETCH_NOTHING,
    FETCH_REGISTER, /* `number` is the register's number in DWARF */
    FETCH_VECTOR,   /* the low word of the vector register `number` */
    /* The next three give an argument's value at the entry. `number` counts each kind from 0. */
    FETCH_ARGUMENT,
    FETCH_REAL_ARGUMENT,
    FETCH_STACK_ARGUMENT, /* only at a return, by which time the function may have overwritten it */
    FETCH_CONSTANT,
    FETCH_SYMBOL,       /* the symbol's address, which the code that looks it up stores in `constant` */
    FETCH_THREAD_LOCAL, /* a module's thread-local variables; `constant` is the runtime's handle of them */
    FETCH_THREAD_NAME,
};

enum fetch_style {
    FETCH_UNSIGNED,
    FETCH_SIGNED,
    FETCH_HEXADECIMAL,
    FETCH_CHARACTER,
    FETCH_REAL,
    FETCH_CODE_ADDRESS,
    FETCH_STRING,
    FETCH_BOOLEAN,
    FETCH_UNKNOWN, /* it stands for a value that cannot be fetched, and prints as a question mark */
};

/*
 * The way to a value. It starts from `source`. Each step then adds an offset, and reads the memory at that
 * address: a pointer, or in the last step the value.
 */
struct fetch_path {
    struct span symbol; /* empty for @+OFFSET */
    uint64_t constant;
    int32_t offsets[FETCH_MAX_STEPS];
    uint8_t step_count;
    uint8_t source;
    uint8_t number;
    uint8_t shift; /* how many of the source's lowest bits are dropped */
    /* If the scale is not 0, that many times this general register is added to the source. */
    uint8_t index_register;
    uint8_t index_scale;
    bool adds_thread_pointer; /* likewise */
    /* If this is not 0, a number has only that many bytes here, and is extended to its field's size. */
    uint8_t bytes;
    bool is_signed;
};

struct fetch {
    struct span name;        /* empty for the default, argN. Dots set off the members of a struct */
    struct span enumerators; /* NAME=NUMBER,... */
    struct fetch_path value;
    struct fetch_path count; /* of an array's items or a string's bytes; FETCH_NOTHING if it has none */
    uint16_t offset;         /* of its field, from the start of the list's values */
    uint8_t style;
    uint8_t size;         /* of a number, or of an array's item */
    uint8_t item_count;   /* 0 unless it is an array of a fixed length */
    uint8_t count_factor; /* N if the count is multiplied by $argN, and otherwise 0 */
    uint8_t bit_count;    /* 0 unless it is a bit field */
    uint8_t bit_offset;
    bool may_be_stale;     /* the argument ends in a question mark */
    bool ends_at_nul;      /* a string that may end before its count */
    bool may_be_null;      /* a string, for which a null pointer is recorded as NULL */
    bool is_libcxx_string; /* the last step leads to libc++'s std::string, and not to the characters */
};

struct probe_failure {
    const char *reason;
    const char *at; /* in the line */
};

/* Takes the next word from `rest`. The result is empty if there are no more. */
struct span probe_take_word(struct span *rest);

/*
 * Parses a list, whose fetches are separated by blanks. Their spans point into `words`. Returns how many
 * there are, or -EINVAL with `failure` filled.
 */
int fetches_parse(struct fetch fetches[FETCH_LIMIT], struct span words, bool is_return,
                  struct probe_failure *failure);

/* The same for a USDT site, where each $argN is a FETCH_ARGUMENT that must be rebased before it is used. */
int fetches_parse_for_usdt(struct fetch fetches[FETCH_LIMIT], struct span words,
                           struct probe_failure *failure);

/*
 * A list's values start with a 32-bit mask of the fetches that faulted, and their fields follow. This sets
 * each `offset`. The parser calls it, and so must whoever changes a type afterwards.
 */
void fetches_lay_out(struct fetch *fetches, size_t count);
/* The size of the mask and the fields. Strings, and arrays that have a count, lie after those. */
size_t fetches_fixed_bytes(const struct fetch *fetches, size_t count);

/* The name of the field of fetch `index`, in which dots have become underscores. It is written into `room`.
 */
struct span fetch_name(const struct fetch *fetches, size_t index, char room[FETCH_NAME_BYTES]);

/* Makes `path`, which starts at an argument, start at that argument's `place`. False if it gets too long. */
bool fetch_path_rebase(struct fetch_path *path, const struct fetch_path *place);

/* What the fetch needs to be unchanged at a function's entry, in the bits of struct side_effects. */
uint32_t fetch_reads_at_entry(const struct fetch *fetch, bool is_return);

static inline bool fetch_path_is_of_argument(const struct fetch_path *path)
{
    return path->source >= FETCH_ARGUMENT && path->source <= FETCH_STACK_ARGUMENT;
}

static inline bool fetch_has_count(const struct fetch *fetch)
{
    return fetch->count.source != FETCH_NOTHING;
}

/* Whether its field only says where the value lies, after the fixed fields. */
static inline bool fetch_is_dynamic(const struct fetch *fetch)
{
    return fetch->style == FETCH_STRING || fetch_has_count(fetch);
}

static inline size_t fetch_field_bytes(const struct fetch *fetch)
{
    return fetch_is_dynamic(fetch) ? sizeof(uint32_t) : fetch->size * max_u64(fetch->item_count, 1);
}

static inline uint64_t extend_bits(uint64_t value, unsigned first, unsigned count, bool is_signed)
{
    value <<= 64 - count - first;
    return is_signed ? (uint64_t)((int64_t)value >> (64 - count)) : value >> (64 - count);
}

/* The number for a fetch's field, of which the lowest `size` bytes count. `word` is what its path gave. */
static inline uint64_t fetch_number_of(const struct fetch *fetch, uint64_t word)
{
    if (fetch->value.bytes)
        word = extend_bits(word, 0, fetch->value.bytes * 8U, fetch->value.is_signed);
    return fetch->bit_count
               ? extend_bits(word, fetch->bit_offset, fetch->bit_count, fetch->style == FETCH_SIGNED)
               : word;
}
