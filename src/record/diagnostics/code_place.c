#include "record/diagnostics/code_place.h"

#include "arch/patch.h"
#include "elf/frame_rules.h"
#include "elf/functions.h"
#include "elf/names/names.h"

#include <dlfcn.h>
#include <inttypes.h>
#include <link.h>
#include <string.h>

/* Whether the file is the one that was mapped, and not a replacement or one under another root. If so, it is
 * open, and `address` is where the offset is linked. */
static bool open_at_offset(struct elf_file *elf, const struct code_file *file, uint64_t offset,
                           uint64_t *address)
{
    if (*file->path != '/' || elf_open(elf, file->path) < 0)
        return false;
    for (size_t i = 0; i < elf->segment_count; i++) {
        const Elf64_Phdr *segment = &elf->segments[i];
        if (elf->status.st_ino == file->inode && segment->p_type == PT_LOAD &&
            offset - segment->p_offset < segment->p_filesz) {
            *address = offset - segment->p_offset + segment->p_vaddr;
            return true;
        }
    }
    elf_close(elf);
    return false;
}

static bool find_bounds(const struct elf_file *elf, uint64_t address, struct frame_rules *rules)
{
    struct unwind_tables tables = unwind_tables_of(elf);
    return frame_rules_find(&tables, address, rules);
}

/*
 * strlen() and its kin have a variant for each kind of CPU, which a stripped libc does not name. This process
 * has the same libc and the same CPU, so its loader has made the same choices.
 */
static const char *name_chosen_variant(const struct elf_file *elf, const char *path, uint64_t start)
{
    void *library = dlopen(path, RTLD_LAZY | RTLD_NOLOAD);
    struct link_map *map;
    if (!library)
        return NULL;
    dlinfo(library, RTLD_DI_LINKMAP, &map);
    struct elf_symbols symbols = elf_symbols(elf, SHT_DYNSYM);
    Elf64_Sym symbol;
    const char *chosen = NULL;
    const char *name;
    for (size_t i = 0; (name = elf_symbol_at(symbols, i, &symbol)); i++) {
        /* Of the names that share a variant, "memcmp" is better known than "bcmp". */
        bool is_better = !chosen || strncmp(name, "mem", 3) == 0 || strncmp(name, "str", 3) == 0;
        if (is_better && ELF64_ST_TYPE(symbol.st_info) == STT_GNU_IFUNC &&
            (uintptr_t)dlsym(library, name) == map->l_addr + start)
            chosen = name;
    }
    dlclose(library);
    return chosen;
}

/* `inside` is an address within the instruction. A return address lies just past its call, and may be outside
 * the function. */
static char *describe(const struct elf_file *elf, const char *path, const char *run_as, uint64_t address,
                      uint64_t inside)
{
    char module[MODULE_NAME_BYTES];
    module_name(path, module);
    struct function_list functions;
    function_list_init(&functions, elf, path, FUNCTIONS_ALL_NAMED);
    struct function found = {0};
    for (size_t i = 0; i < functions.count; i++)
        if (functions.items[i].name && inside - functions.items[i].address < functions.items[i].size)
            found = functions.items[i];
    struct frame_rules rules;
    if (!found.name && find_bounds(elf, inside, &rules))
        found = (struct function){.address = rules.function_start,
                                  .name = name_chosen_variant(elf, path, rules.function_start)};
    struct function_name name;
    function_name_init(&name, found.name, run_as ? run_as : module, address);
    bool is_library = strcmp(module, basename(path)) != 0;
    AUTO_FREE char *tag = is_library ? string_format(" [%s]", module) : string_copy("");
    char *text = found.name ? string_format("%s+0x%" PRIx64 "%s", name.text, address - found.address, tag)
                            : string_copy(name.text);
    function_list_deinit(&functions);
    return text;
}

char *code_place_in_file(const struct code_file *file, const char *run_as, uint64_t offset)
{
    if (code_file_is_generated(file))
        return string_copy("generated code");
    if (code_file_is_patch_area(file))
        return string_copy("the first instructions of a traced function");
    struct elf_file elf;
    uint64_t address;
    if (!open_at_offset(&elf, file, offset, &address))
        return string_format("%s, at offset 0x%" PRIx64, file->path, offset);
    char *text = describe(&elf, file->path, run_as, address, address);
    elf_close(&elf);
    return text;
}

char *code_place_of_call(const char *path, const char *run_as, uint64_t return_address)
{
    struct elf_file elf;
    if (elf_open(&elf, path) < 0)
        return string_format("%s+0x%" PRIx64, path, return_address);
    char *text = describe(&elf, path, run_as, return_address, return_address - 1);
    elf_close(&elf);
    return text;
}

/* That function has no dynamic symbol. It is recognised by the variable that it sets, which has one. */
bool code_place_prepares_abort(const struct code_file *file, uint64_t offset)
{
    struct elf_file elf;
    uint64_t address;
    if (!strstr(file->path, "/libc.so") || !open_at_offset(&elf, file, offset, &address))
        return false;
    uint64_t variable = elf_find_symbol(&elf, "__abort_msg");
    struct frame_rules rules;
    bool refers = variable && find_bounds(&elf, address, &rules) &&
                  arch_code_refers_to(elf_bytes_at(&elf, rules.function_start, PF_X), rules.function_start,
                                      rules.function_end, variable);
    elf_close(&elf);
    return refers;
}
