/*
 * Turns addresses into files and lines. Opening reads only the units' address ranges. A unit's line table and
 * its functions are read when an address in it is first asked for.
 */
#pragma once

#include "elf/debug/dwarf_file.h"
#include "elf/debug/search.h"

struct unit_range {
    uint64_t start;
    uint64_t end;
    size_t unit;
};

struct unit_function {
    uint64_t start;
    Dwarf_Die entry;
};

struct source_unit {
    Dwarf_Die entry;
    bool has_functions;
    ARRAY(struct unit_function) functions; /* in order of address */
};

struct source_lines {
    int fd;
    int shared_fd;
    struct dwarf_file file;
    struct dwarf_file shared; /* dwz's common file, if there is one */
    ARRAY(struct source_unit) units;
    ARRAY(struct unit_range) ranges; /* in order of address */
};

/*
 * Takes over `fd`, which is the debug file at `path`. `module` is for messages. Returns NULL if the file has
 * no debug information that can be read.
 */
struct source_lines *source_lines_create(int fd, const char *path, struct debug_search *search,
                                         const char *module);
void source_lines_destroy(struct source_lines *lines);

struct source_line {
    char *path;             /* the caller frees it; NULL if the address has no line */
    size_t directory_bytes; /* how much of it is the compiler's working directory */
    uint32_t line;
};

/*
 * For a function's first byte, with `is_start`, it is the line that has the function's name. Otherwise it is
 * the line of the instruction, which may be in a function that was inlined.
 */
struct source_line source_lines_find(struct source_lines *lines, uint64_t address, bool is_start);
