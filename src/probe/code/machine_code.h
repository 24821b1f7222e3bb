/* A file's instructions, as far as it takes to follow a value from one register or stack slot to another. */
#pragma once

#include "arch/data_flow.h"
#include "base/memory.h"
#include "elf/elf_file.h"

struct known_step;

struct machine_code {
    struct elf_file file;
    struct decoder *decoder;        /* NULL if the file or the decoder's library is missing */
    struct known_step *known_steps; /* a cache: the walks from many functions meet the same callees */
    bool has_references;
    ARRAY(struct reference) references; /* by target */
    ARRAY(Elf64_Rela) imports;          /* the relocations that name a symbol, by their place */
};

/* If the file or the decoder is missing, no instruction can be read. */
void machine_code_init(struct machine_code *code, const char *path);
void machine_code_deinit(struct machine_code *code);

bool machine_code_step(const struct machine_code *code, uint64_t address, struct step *step);
/* The symbol whose address the loader puts in that word of the GOT, or NULL. */
const char *machine_code_import_at(const struct machine_code *code, uint64_t got_word);
/* Lists the references to the function at `address`. Jumps are left out, and so are fixed addresses in a
 * program that is not PIE.
 */
const struct reference *machine_code_references(struct machine_code *code, uint64_t address, size_t *count);
