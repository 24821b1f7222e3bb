/*
 * Parses a probe's definition, which is one line of dynamic_events in the kernel's syntax. Any names of
 * variables from DWARF must already have been replaced by their locations (probe/names.h).
 */
#pragma once

#include "base/span.h"
#include "elf/names/names.h"

#include <elf.h>

#define PROBE_LIMIT 64
#define PROBE_MAX_ARGUMENTS 16
#define PROBE_NAME_BYTES 64
#define FETCH_MAX_STEPS 8
#define FETCH_MAX_ITEMS 64
#define PROBE_FIXED_MAX_BYTES 1024
/* How many words of stack arguments can be saved at a call's entry, for a probe of its return. */
#define FETCH_KEPT_STACK_WORDS 8
#define STALE_FIELDS_MARK " [may be stale: "
#define LIBCXX_STRING_TYPE "libcxx_string"

enum fetch_source {
    FETCH_REGISTER, /* `number` is the register's number in DWARF */
    FETCH_VECTOR,   /* the low word of the vector register `number` */
    /* The next three give an argument's value at the entry. `number` counts each kind from 0. */
    FETCH_ARGUMENT,
    FETCH_REAL_ARGUMENT,
    FETCH_STACK_ARGUMENT, /* only at a return, by which time the function may have overwritten it */
    FETCH_CONSTANT,
    FETCH_SYMBOL, /* the symbol's address, which the code that looks it up stores in `constant` */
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
};

/*
 * How to get one argument of a probe. The value starts from `source`. Each step then adds an offset to it,
 * and reads the memory at that address: a pointer, or in the last step a value of the argument's type.
 */
struct fetch {
    struct span name;   /* empty for the default, argN */
    struct span symbol; /* empty for @+OFFSET */
    uint64_t constant;
    int32_t offsets[FETCH_MAX_STEPS];
    uint8_t step_count;
    uint8_t source;
    uint8_t number;
    uint8_t style;
    uint8_t size;
    uint8_t item_count; /* 0 unless it is an array */
    uint8_t bit_count;  /* 0 unless it is a bit field */
    uint8_t bit_offset;
    bool may_be_stale;     /* the argument ends in a question mark */
    bool is_libcxx_string; /* the last step leads to libc++'s std::string, and not to the characters */
};

static inline bool fetch_is_of_argument(const struct fetch *fetch)
{
    return fetch->source >= FETCH_ARGUMENT && fetch->source <= FETCH_STACK_ARGUMENT;
}

/* The function to probe. The spans point into the definition's line. */
struct probe_target {
    struct span module; /* empty for any */
    struct span function;
};

struct probe_definition {
    char kind; /* p, r or f */
    bool is_return;
    char system[PROBE_NAME_BYTES];
    char name[PROBE_NAME_BYTES];
    struct probe_target target;
    size_t fetch_count;
    struct fetch fetches[PROBE_MAX_ARGUMENTS];
};

struct probe_failure {
    const char *reason;
    const char *at; /* in the line */
};

/* Returns -EINVAL, and fills `failure`, if the line is not a valid definition. */
int probe_parse(struct probe_definition *definition, struct span line, struct probe_failure *failure);

/* Takes the next word from `rest`. The result is empty if there are no more. */
struct span probe_take_word(struct span *rest);

/*
 * Parses the next line of the settings' list of probes. A line there has the definition, a tab, and the text
 * that the user wrote, which goes to `written`. Returns false at the end of the list.
 */
bool probe_list_next(const char **list, struct probe_definition *definition, struct span *written);

/* Returns the name of the probe's argument `index`. A default name is written into `room`. */
struct span fetch_name(const struct probe_definition *definition, size_t index, char room[PROBE_NAME_BYTES]);

/*
 * Returns the address from which @+OFFSET counts. That is where the file would start, if all of it were
 * mapped in the same way as the segment that holds `address`.
 */
uint64_t probe_file_start(const Elf64_Phdr *segments, size_t count, uint64_t address);

bool probe_is_for_module(struct probe_target target, const char *module);
/*
 * Whether the target names this function. It does not select a compiler's clone of the function, since a
 * clone may take other arguments.
 */
bool probe_selects(struct probe_target target, const struct function_name *name, uint64_t address);
