/* The functions of an ELF file, and where each can be patched. It never calls malloc. */
#pragma once

#include "select/elf_file.h"

#define JUMP_BYTES 5

struct function {
    uint64_t address; /* as linked */
    const char *name; /* in the file's mapping; NULL in a stripped file */
    uint32_t size;
    uint8_t site_bytes;  /* of NOPs; 0 if it cannot be traced */
    uint8_t site_offset; /* past an endbr64 */
    bool site_is_split;  /* GCC's one-byte NOPs: a thread can be in the middle of them */
    uint8_t rank;        /* among aliases, the highest gives the name */
};

/* In order of address, and the same every time for the same file. */
struct function_list {
    struct function *items;
    size_t count;
    size_t sites;
    size_t capacity;
};

/* A quick test that spares most system libraries a scan. */
bool functions_may_have_sites(const struct elf_file *file);

/* The list is valid while `file` is open. Returns 0 or -ENOMEM. */
int function_list_init(struct function_list *list, const struct elf_file *file);
void function_list_deinit(struct function_list *list);
