/* Chooses the probe's type, such as s32 or string, for a value that debug information describes. */
#pragma once

#include "probe/site.h"

#define UNDEFINED_STRUCT "The function's source file does not define this struct; use +OFFSET(...)"

/* 0 if the size is not known. */
uint64_t size_of(Dwarf_Die *type);
bool is_reference(Dwarf_Die *type);
/* A reference counts as a pointer. */
bool is_pointer(Dwarf_Die *type);
/* A float or a double. */
bool is_real(Dwarf_Die *type);
/* An integer of up to 64 bits, or a pointer. */
bool is_word(Dwarf_Die *type);
bool is_signed(Dwarf_Die *type);
bool is_constant_or_volatile(Dwarf_Die *variable);
/* A word or a real. */
bool is_scalar(Dwarf_Die *type);
/* C's char, with no "signed" or "unsigned". */
bool is_plain_char(Dwarf_Die *type);
/* Whether its values hold no data, as with a class that has no members. */
bool is_empty(Dwarf_Die *type);
/* Whether only its lowest bit counts: a bool, or an enum of Rust's that LLVM treats as one. */
bool is_one_bit(Dwarf_Die *type);
bool is_in_rust(Dwarf_Die *entry);
/* A member's name as the source has it. */
const char *member_name(const char *name);

struct typed_value {
    Dwarf_Die type;
    uint64_t bit_count; /* 0 if it is no bit field */
    uint64_t bit_offset;
    bool is_in_memory;
};

/* For a type that is not scalar. */
const char *why_not_fetched(Dwarf_Die *type);

/* These give the probe's type for a scalar, and for an array's items without the count. The caller frees it.
 */
char *type_of_number(struct typed_value value);
char *type_of_items(Dwarf_Die *item);
/* Fits the type that the user wrote to the value. Returns NULL and sets `chosen`, or says why it does not
 * fit. */
const char *type_as_asked(struct typed_value value, struct span asked, char **chosen);
