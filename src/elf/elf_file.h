/* A read-only, bounds-checked view of an ELF file for this CPU. It never allocates, so the runtime can use
 * it. */
#pragma once

#include "base/cursor.h"

#include <elf.h>
#include <sys/stat.h>

#define ELF_SECTION_PACKED_RELOCATIONS 19 /* SHT_RELR, which glibc 2.35 does not name */

struct elf_file {
    const uint8_t *bytes;
    size_t size;
    struct stat status;
    const Elf64_Ehdr *header;
    const Elf64_Phdr *segments;
    size_t segment_count;
    const Elf64_Shdr *sections;
    size_t section_count;
};

/*
 * Returns 0 or a negative errno. That is -ENOEXEC if the file is not ELF, and -ENOTSUP if it is not a program
 * or a shared library for this CPU.
 */
int elf_open(struct elf_file *file, const char *path);
/* The same for an image in mapped memory. elf_close() unmaps it, and so does a failure. */
int elf_adopt(struct elf_file *file, const void *pages, size_t size);
void elf_close(struct elf_file *file);

/* Each of these returns NULL, or an empty cursor, for what is absent or out of bounds. */
const Elf64_Phdr *elf_segment(const struct elf_file *file, uint32_t type);
const Elf64_Shdr *elf_section_of_type(const struct elf_file *file, uint32_t type);
const Elf64_Shdr *elf_section_named(const struct elf_file *file, const char *name);
struct cursor elf_section_bytes(const struct elf_file *file, const Elf64_Shdr *section);
/* Returns "" for a section without a name. */
const char *elf_section_name(const struct elf_file *file, const Elf64_Shdr *section);
/* The string table in section `index`, if it ends in a NUL. */
struct cursor elf_strings(const struct elf_file *file, size_t index);
/* The bytes from the linked `address` to the end of its segment, which must have the PF_ `flags`. */
struct cursor elf_bytes_at(const struct elf_file *file, uint64_t address, uint32_t flags);
/* Returns the build id, and sets `address`, unless that is NULL, to its linked address. */
struct cursor elf_build_id(const struct elf_file *file, uint64_t *address);
/* Whether it leaves the dynamic symbol `name` for another module to define. */
bool elf_imports(const struct elf_file *file, const char *name);

struct elf_symbols {
    struct cursor table;
    struct cursor names;
};

/* `type` is SHT_SYMTAB or SHT_DYNSYM. */
struct elf_symbols elf_symbols(const struct elf_file *file, uint32_t type);
/* Reads the symbol at `index`. Returns its name, which may be empty, or NULL past the end of the table. */
const char *elf_symbol_at(struct elf_symbols symbols, size_t index, Elf64_Sym *symbol);
/*
 * Returns the linked address of a function or variable, from either symbol table, or 0 if the file does not
 * define it.
 */
uint64_t elf_find_symbol(const struct elf_file *file, const char *name);
/* Returns a bit for each of up to 32 names that the file defines. It takes one pass for all of them. */
uint32_t elf_defines(const struct elf_file *file, const char *const *names, size_t count);
