#include "elf/debug/source_lines.h"

#include "base/io.h"

#include <dwarf.h>
#include <elfutils/libdwelf.h>
#include <string.h>

/* For code that it has discarded, a linker leaves ranges that start at 0, or at 1. */
#define FIRST_TRUE_ADDRESS 2

/* Both unit_range and unit_function begin with their start. */
static int compare_starts(const void *a, const void *b)
{
    uint64_t first = *(const uint64_t *)a;
    uint64_t second = *(const uint64_t *)b;
    return (first > second) - (first < second);
}

/* Returns false if libdw would take a common file of another build, which it does not check. */
static bool open_shared(struct source_lines *lines, const char *path, struct debug_search *search,
                        const char *module)
{
    const char *name;
    const void *id;
    ssize_t size = dwelf_dwarf_gnu_debugaltlink(lines->file.dwarf, &name, &id);
    if (size <= 0)
        return true;
    AUTO_FREE char *real = realpath(path, NULL);
    int directory_bytes = real && *name != '/' ? (int)(basename(real) - real) : 0;
    AUTO_FREE char *named = string_format("%.*s%s", directory_bytes, real ? real : "", name);
    struct debug_result result;
    lines->shared_fd = debug_search_open(
        search, &(struct debug_request){build_id_of(id, (size_t)size), DEBUG_SHARED, named, module}, &result);
    debug_result_deinit(&result);
    if (lines->shared_fd >= 0)
        dwarf_file_open(&lines->shared, lines->shared_fd);
    if (lines->shared.dwarf)
        dwarf_setalt(lines->file.dwarf, lines->shared.dwarf);
    return dwarf_getalt(lines->file.dwarf) == lines->shared.dwarf;
}

/* Clang writes no .debug_aranges, and libdw's own search by address needs that section. */
static void list_units(struct source_lines *lines)
{
    Dwarf_Die entry;
    for (Dwarf_CU *at = NULL; dwarf_get_units(lines->file.dwarf, at, &at, NULL, NULL, &entry, NULL) == 0;) {
        Dwarf_Addr base;
        Dwarf_Addr start;
        Dwarf_Addr end;
        for (ptrdiff_t next = 0; entry.addr && (next = dwarf_ranges(&entry, next, &base, &start, &end)) > 0;)
            if (start >= FIRST_TRUE_ADDRESS && start < end)
                ARRAY_PUSH(lines->ranges, (struct unit_range){start, end, lines->units.count});
        ARRAY_PUSH(lines->units, (struct source_unit){.entry = entry});
    }
    if (lines->ranges.count)
        qsort(lines->ranges.items, lines->ranges.count, sizeof *lines->ranges.items, compare_starts);
}

struct source_lines *source_lines_create(int fd, const char *path, struct debug_search *search,
                                         const char *module)
{
    struct source_lines *lines = allocate_zeroed(1, sizeof *lines);
    *lines = (struct source_lines){.fd = fd, .shared_fd = -1};
    dwarf_file_open(&lines->file, fd);
    if (lines->file.dwarf && open_shared(lines, path, search, module))
        list_units(lines);
    if (lines->ranges.count)
        return lines;
    source_lines_destroy(lines);
    return NULL;
}

void source_lines_destroy(struct source_lines *lines)
{
    if (!lines)
        return;
    for (size_t i = 0; i < lines->units.count; i++)
        free(lines->units.items[i].functions.items);
    free(lines->units.items);
    free(lines->ranges.items);
    dwarf_file_close(&lines->file);
    dwarf_file_close(&lines->shared);
    close_pointed_to(&lines->fd);
    close_pointed_to(&lines->shared_fd);
    free(lines);
}

static struct source_unit *unit_at(const struct source_lines *lines, uint64_t address)
{
    size_t after = 0;
    for (size_t end = lines->ranges.count; after < end;) {
        size_t middle = after + (end - after) / 2;
        if (lines->ranges.items[middle].start <= address)
            after = middle + 1;
        else
            end = middle;
    }
    const struct unit_range *range = after ? &lines->ranges.items[after - 1] : NULL;
    return range && address < range->end ? &lines->units.items[range->unit] : NULL;
}

/* A function with a .cold part has two ranges, and each has a symbol. */
static int add_function(Dwarf_Die *entry, void *context)
{
    struct source_unit *unit = context;
    Dwarf_Addr base;
    Dwarf_Addr start;
    Dwarf_Addr end;
    for (ptrdiff_t next = 0; (next = dwarf_ranges(entry, next, &base, &start, &end)) > 0;)
        ARRAY_PUSH(unit->functions, (struct unit_function){start, *entry});
    return DWARF_CB_OK;
}

static Dwarf_Die *function_starting_at(struct source_unit *unit, uint64_t address)
{
    if (!unit->has_functions) {
        unit->has_functions = true;
        Dwarf_Die split = {0};
        dwarf_cu_info(unit->entry.cu, NULL, NULL, NULL, &split, NULL, NULL, NULL);
        dwarf_getfuncs(split.addr ? &split : &unit->entry, add_function, unit, 0);
        if (unit->functions.count)
            qsort(unit->functions.items, unit->functions.count, sizeof *unit->functions.items,
                  compare_starts);
    }
    struct unit_function *function = unit->functions.count
                                         ? bsearch(&address, unit->functions.items, unit->functions.count,
                                                   sizeof *unit->functions.items, compare_starts)
                                         : NULL;
    return function ? &function->entry : NULL;
}

/* libdw has put the unit's directory in front of some names, but not of those in a folder below it. */
static struct source_line line_in(Dwarf_Die *unit, const char *file, int line)
{
    if (!file || !*file || line <= 0)
        return (struct source_line){0};
    Dwarf_Attribute attribute;
    const char *directory = dwarf_formstring(dwarf_attr_integrate(unit, DW_AT_comp_dir, &attribute));
    size_t length = directory ? strlen(directory) : 0;
    length -= length && directory[length - 1] == '/';
    bool is_below = length && strncmp(file, directory, length) == 0 && file[length] == '/';
    if (is_below || *file == '/' || !directory || !*directory)
        return (struct source_line){string_copy(file), is_below ? length + 1 : 0, (uint32_t)line};
    return (struct source_line){string_format("%.*s/%s", (int)length, directory, file), length + 1,
                                (uint32_t)line};
}

/*
 * dwarf_decl_file() will not do: in elfutils 0.188 it takes file 0, which DWARF 5 allows, for none. The
 * number counts in the unit that has the attribute, which link-time optimisation makes another one.
 */
static struct source_line line_of_function(struct source_unit *unit, Dwarf_Die *function)
{
    Dwarf_Attribute attribute;
    Dwarf_Word number;
    Dwarf_Die owner;
    Dwarf_Half version;
    Dwarf_Files *files;
    int line;
    if (dwarf_decl_line(function, &line) != 0 ||
        dwarf_formudata(dwarf_attr_integrate(function, DW_AT_decl_file, &attribute), &number) != 0 ||
        !dwarf_cu_die(attribute.cu, &owner, &version, NULL, NULL, NULL, NULL, NULL) ||
        (!number && version < 5) || dwarf_getsrcfiles(&owner, &files, NULL) != 0)
        return (struct source_line){0};
    return line_in(dwarf_hasattr(&owner, DW_AT_comp_dir) ? &owner : &unit->entry,
                   dwarf_filesrc(files, number, NULL, NULL), line);
}

struct source_line source_lines_find(struct source_lines *lines, uint64_t address, bool is_start)
{
    struct source_unit *unit = unit_at(lines, address);
    if (!unit)
        return (struct source_line){0};
    Dwarf_Die *function = is_start ? function_starting_at(unit, address) : NULL;
    struct source_line found = function ? line_of_function(unit, function) : (struct source_line){0};
    Dwarf_Line *row = found.path ? NULL : dwarf_getsrc_die(&unit->entry, address);
    int line;
    if (row && dwarf_lineno(row, &line) == 0)
        found = line_in(&unit->entry, dwarf_linesrc(row, NULL, NULL), line);
    return found;
}
