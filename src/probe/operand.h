/* What the start of an expression such as req->header.size stands for, in registers and offsets. */
#pragma once

#include "probe/code/parameters.h"
#include "probe/types.h"

#define TEXT_BYTES 512
#define NO_SURE_PLACE "The compiler has left no sure place for this parameter"

struct operand {
    /* The expression for the value. If the value is in memory, this is instead the address to which `offset`
     * is added, or @symbol. */
    char base[TEXT_BYTES];
    bool is_in_memory;
    int64_t offset;
    /* It lies at `offset` in a struct that is passed in these pieces. `base` is then the first word, or
     * empty. */
    bool is_in_pieces;
    struct pieces pieces;
    const struct parameter *length; /* of the characters that it may point to; NULL if none is known */
    bool is_on_stack;               /* it is, or is reached from, a struct that the caller has put there */
    bool is_result;
    bool is_at_return;
    Dwarf_Die type;
    uint64_t bit_count;
    uint64_t bit_offset;
    unsigned sure_reads; /* how many of the first reads on the way are of memory that cannot be stale */
    uint64_t variable;   /* the linked address of the global that it starts at */
    struct span name;    /* the last name in the expression */
};

/* These set `value` to a parameter or to the result. Each returns NULL, or why that cannot be fetched. */
const char *operand_of_parameter(const struct parameter *parameter, bool is_at_return, struct operand *value);
const char *operand_of_result(struct callee *callee, struct operand *value);

/*
 * If the value is a part of a struct that is passed by value, this finds the register or the place on the
 * stack that has its first `bytes`. Returns NULL, or why there is none.
 */
const char *operand_settle(struct operand *value, uint64_t bytes);

/* Makes `base` the value itself. */
void operand_load(struct operand *value);
/* Goes on to what the value points to. The type is the caller's to change. */
void operand_dereference(struct operand *value);
/* A reference stands for what it refers to. But of a struct, only the address can be fetched. */
void operand_follow_reference(struct operand *value);

/* Goes on to the member or the base class of that entry, which has this type. False if it has no fixed
 * offset. */
bool operand_enter(struct operand *value, Dwarf_Die *member, Dwarf_Die type);
/* Goes on to the member `value->name`. Returns whether there is one. If not, `known` lists the members. */
bool operand_take_member(struct operand *value, char known[TEXT_BYTES]);
