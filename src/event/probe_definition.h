/*
 * One line of dynamic_events, in the kernel's syntax. Names from DWARF have
 * been replaced by then (probe/names.h).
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
/* How many of the words of arguments on the stack can be kept for a return. */
#define FETCH_KEPT_STACK_WORDS 8
#define STALE_FIELDS_MARK " [may be stale: "
#define LIBCXX_STRING_TYPE "libcxx_string"

enum fetch_source {
    FETCH_REGISTER, /* `number` is DWARF's */
    FETCH_VECTOR,   /* the low word of the vector register `number` */
    /* These three are as they were at the entry, and `number` counts each kind from 0. */
    FETCH_ARGUMENT,
    FETCH_REAL_ARGUMENT,
    FETCH_STACK_ARGUMENT, /* only at a return, by which time the function may have overwritten it */
    FETCH_CONSTANT,
    FETCH_SYMBOL, /* its address, which whoever finds it puts in `constant` */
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

/* Each step adds an offset to the value, and reads what is there. The last reads the argument's type. */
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
    uint8_t item_count; /* 0 if it is no array */
    uint8_t bit_count;  /* 0 if it is no bit field */
    uint8_t bit_offset;
    bool may_be_stale;     /* the argument ends in a question mark */
    bool is_libcxx_string; /* the last step leads to libc++'s std::string, and not to the characters */
};

static inline bool fetch_is_of_argument(const struct fetch *fetch)
{
    return fetch->source >= FETCH_ARGUMENT && fetch->source <= FETCH_STACK_ARGUMENT;
}

/* Its spans point into the line. */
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

/* False, with the failure, if it is not a definition. */
bool probe_parse(struct probe_definition *definition, struct span line, struct probe_failure *failure);

/* Takes the line's next word. It is empty at the end. */
struct span probe_take_word(struct span *rest);

/* A stored line is the definition, a tab, and what the user wrote. False at the list's end. */
bool probe_list_next(const char **list, struct probe_definition *definition, struct span *written);

/* Gives its name, which may be made in `room`. */
struct span fetch_name(const struct probe_definition *definition, size_t index, char room[PROBE_NAME_BYTES]);

/* What @+OFFSET counts from: where the file would start, were it all mapped as `address` is. */
uint64_t probe_file_start(const Elf64_Phdr *segments, size_t count, uint64_t address);

bool probe_is_for_module(struct probe_target target, const char *module);
/* Only by its whole name: a clone takes other arguments. */
bool probe_selects(struct probe_target target, const struct function_name *name, uint64_t address);
