/* What a USDT note says in the CPU's own terms: its instruction, and its operands. See arch/arch.h. */
#pragma once

#include "arch/arch.h"

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

struct cursor;
struct span;

PORT_NUMBER(USDT_NOP_BYTES);

/* Whether `code` starts with the NOP that <sys/sdt.h> puts at a site. */
bool arch_is_usdt_nop(struct cursor code);

enum usdt_operand_kind {
    USDT_UNREADABLE,
    USDT_CONSTANT, /* the value is the sum of `offset` and the symbol */
    USDT_IN_REGISTER,
    USDT_IN_VECTOR,
    USDT_IN_MEMORY, /* the address is the sum of `offset`, the symbol, `base`, and `scale` times `index` */
};

#define USDT_NO_REGISTER UINT8_MAX

/* Where an argument lies. General registers have their DWARF numbers, and vector registers count from 0. */
struct usdt_operand {
    int64_t offset;
    const char *symbol; /* within the text; NULL if there is none */
    size_t symbol_length;
    uint8_t kind;
    uint8_t base;  /* or the register that holds the value */
    uint8_t shift; /* how many of that register's lowest bits are not part of the value */
    uint8_t index;
    uint8_t scale;            /* 0 if there is no index */
    bool adds_thread_pointer; /* to the address */
    /* The symbol stands for its offset from the thread pointer, or in a library from the module's TLS. */
    bool symbol_is_thread_local;
};

/* Parses the text after an argument's @, which is in the assembler's syntax. Any text gives some result. */
struct usdt_operand arch_parse_usdt_operand(struct span text);

/* How far the thread-local variables of a program, whose PT_TLS this is, lie from the thread pointer. */
int64_t arch_program_tls_offset(const Elf64_Phdr *segment);

/* A *guard* compares a semaphore with 0, and branches on the result. */
struct usdt_guard {
    uint64_t if_raised; /* where it goes on if the semaphore is not 0 */
    uint8_t bytes;      /* 0 if there is no guard */
    /* Storing `shut` at this offset makes it take the semaphore for 0. That is safe while threads run the
     * code. */
    uint8_t switch_offset;
    uint8_t shut;
};

PORT_NUMBER(USDT_GUARD_MAX_BYTES);

/* Reads the guard that `code`, which is at `address`, starts with. A port need not know every form of one. */
struct usdt_guard arch_read_usdt_guard(struct cursor code, uint64_t address);
