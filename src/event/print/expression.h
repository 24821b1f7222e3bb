/*
 * The arguments of a print format, which are C expressions over a record's fields. libtraceevent can evaluate
 * these too, but it has no floating-point numbers, treats every integer as unsigned, and dies on a division
 * by zero.
 */
#pragma once

#include "base/memory.h"
#include "event/event_format.h"

#define NO_NODE 0

struct scalar_type {
    uint8_t kind; /* enum ftrail_kind; FTRAIL_KIND_NONE for a value that could not be worked out */
    uint8_t size;
};

struct value {
    struct scalar_type type; /* of an item, in an array */
    bool is_array;
    uint64_t bits; /* an integer or a pointer, extended to 64 bits */
    double real;
    struct span bytes;
};

enum node_type {
    NODE_CONSTANT,
    NODE_FIELD,
    NODE_FIELD_BYTES, /* the size of a dynamic field */
    NODE_UNARY,
    NODE_BINARY,
    NODE_CHOICE,
    NODE_CAST,
    NODE_POINTER_CAST,
    NODE_INDEX,
    NODE_SIZEOF,
    NODE_SYMBOL, /* its operands are a number, that number's name, and the next symbol */
    NODE_PRINT_SYMBOLIC,
    NODE_PRINT_FLAGS,
    NODE_PRINT_HEX,
    NODE_PRINT_HEX_STR,
    NODE_PRINT_ARRAY,
};

/* Packs an operator's one or two characters into a number. */
#define OPERATOR(first, second) ((first) | (second) << 8)

struct node {
    uint8_t type;
    uint16_t op;
    uint32_t operands[3];
    struct value value; /* a constant, or the type of a cast */
    const struct catalog_field *field;
};

struct print_format {
    char *text; /* for printf; NULL if the format could not be parsed */
    ARRAY(struct node) nodes;
    ARRAY(uint32_t) arguments;
    ARRAY(char *) strings;
    /*
     * The first token that the parser did not understand, or NULL. If it is in an entry of __print_symbolic
     * or __print_flags, only that entry is left out.
     */
    char *not_understood;
    bool is_of_probe;
};

void print_format_init(struct print_format *print, const struct event_format *format);
void print_format_deinit(struct print_format *print);

#define EVALUATION_TEXT_BYTES (16 * KB)

struct evaluation {
    const struct print_format *print;
    struct event_record record;
    size_t used;
    char text[EVALUATION_TEXT_BYTES]; /* the output of __print_flags and the other helpers */
};

struct value evaluate(struct evaluation *evaluation, uint32_t node);
struct value value_of_field(struct event_record record, const struct catalog_field *field);
struct value value_item(struct value array, uint64_t index);
/* Converts as a C cast does. */
struct value value_as(struct value value, struct scalar_type type);
