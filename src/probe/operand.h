/* What the start of an expression such as req->header.size stands for, in registers and offsets. */
#pragma once

#include "probe/types.h"

#define TEXT_BYTES 512

struct operand {
    /* The expression for the value. If the value is in memory, this is instead the address to which `offset`
     * is added, or @symbol. */
    char base[TEXT_BYTES];
    bool is_in_memory;
    int64_t offset;
    Dwarf_Die type;
    uint64_t bit_count;
    uint64_t bit_offset;
    unsigned sure_reads; /* how many of the first reads on the way are of memory that cannot be stale */
    uint64_t variable;   /* the linked address of the global that it starts at */
    struct span name;    /* the last name in the expression */
};

/* Makes `base` the value itself. */
void operand_load(struct operand *value);
/* Goes on to what the value points to. The type is the caller's to change. */
void operand_dereference(struct operand *value);
/* A reference stands for what it refers to. But of a struct, only the address can be fetched. */
void operand_follow_reference(struct operand *value);
/* Goes on to the member `value->name`. Returns whether there is one. If not, `known` lists the members. */
bool operand_take_member(struct operand *value, char known[TEXT_BYTES]);
