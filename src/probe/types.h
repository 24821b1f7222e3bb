/* Chooses the probe's type, such as s32 or string, for a value that debug information describes. */
#pragma once

#include "probe/site.h"

#define PROBE_TYPE_BYTES 32
#define STRUCT_IN_REGISTERS "A struct in registers cannot be fetched"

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
/* Whether it is the std::string of a library whose layout is known, even if debug information lacks its
 * members. */
bool is_std_string(Dwarf_Die *type);

struct typed_value {
    Dwarf_Die type;
    uint64_t bit_count; /* 0 if it is no bit field */
    uint64_t bit_offset;
    bool is_in_memory;
};

struct probe_type {
    char text[PROBE_TYPE_BYTES];
    unsigned pointers; /* how many must be followed from the value to what the type reads */
};

/* `asked` is the type that the user wrote, or empty. Returns NULL, or why the value cannot be fetched so. */
const char *probe_choose_type(struct typed_value value, struct span asked, struct probe_type *chosen);
