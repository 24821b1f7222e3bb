/* A file's instructions, as far as it takes to follow a value from one register or stack slot to another. */
#pragma once

#include "arch/x86_64/elf/decoder.h"
#include "arch/x86_64/registers.h"
#include "base/memory.h"
#include "elf/elf_file.h"

/* Registers have DWARF's numbers. Those that cannot carry an argument or a frame are not told apart. */
#define FOLLOWED_REGISTERS (DWARF_FIRST_VECTOR + 16)
#define OTHER_REGISTER FOLLOWED_REGISTERS
#define FLAGS_REGISTER (FOLLOWED_REGISTERS + 1)
#define REGISTER_BIT(number) (UINT64_C(1) << (number))

enum effect {
    EFFECT_OTHER,
    EFFECT_COPY,    /* the low bytes of `to` become those of `from` */
    EFFECT_ADDRESS, /* `to` becomes the address of `from` */
    EFFECT_ADD,     /* `constant` to `to` */
    EFFECT_MASK,    /* `to` with `constant` */
    EFFECT_PUSH,    /* `from` */
    EFFECT_POP,
};

struct machine_operand {
    bool is_memory;
    uint8_t number; /* the register, or the base of the address; OTHER_REGISTER for anything else */
    uint8_t bytes;
    int64_t offset;
};

/* An instruction's operand in memory. One that only takes its address neither reads nor writes. */
struct memory_access {
    uint8_t base; /* OTHER_REGISTER if there is no such operand, or it has none */
    uint8_t bytes;
    bool is_absolute; /* `offset` is a linked address */
    bool is_indexed;
    bool reads;
    bool writes;
    int64_t offset;
};

struct step {
    uint64_t next; /* its own end */
    uint64_t target;
    enum flow flow;
    bool returns;
    enum effect effect;
    struct machine_operand to; /* its first operand, if it writes that */
    struct machine_operand from;
    struct memory_access access;
    int64_t constant;
    uint64_t reads; /* a REGISTER_BIT for each register whose value matters to it */
    uint64_t writes;
};

struct reference {
    uint64_t target;
    uint64_t return_address; /* of a direct call; 0 where the target's address is taken */
};

struct machine_code {
    struct elf_file file;
    struct decoder decoder;
    void *decode_operands; /* Zydis's function; NULL if that is not installed */
    _Alignas(8) uint8_t state[64];
    bool has_references;
    ARRAY(struct reference) references; /* by target */
};

/* If the file or Zydis is missing, no instruction can be read. */
void machine_code_init(struct machine_code *code, const char *path);
void machine_code_deinit(struct machine_code *code);

bool machine_code_step(const struct machine_code *code, uint64_t address, struct step *step);
/* The symbol whose address the loader puts in that slot of the GOT, or NULL. */
const char *machine_code_import_at(const struct machine_code *code, uint64_t slot);
/* To the function at `address`. Jumps are left out, and so are fixed addresses in a program that is not PIE.
 */
const struct reference *machine_code_references(struct machine_code *code, uint64_t address, size_t *count);
