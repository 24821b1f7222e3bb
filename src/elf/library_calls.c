#include "elf/library_calls.h"

#include "arch/patch.h"
#include "base/span.h"

#include <string.h>

static const char *const plt_sections[] = {".plt", ".plt.sec", ".plt.got"};

/*
 * Finds an import by `name`, or if that is NULL, by the address of its GOT slot. Returns its name, and sets
 * `slot`; or returns NULL.
 */
static const char *find_import(const struct elf_file *file, uint64_t *slot, const char *name)
{
    static const char *const sections[] = {".rela.plt", ".rela.dyn"};
    struct elf_symbols symbols = elf_symbols(file, SHT_DYNSYM);
    for (size_t i = 0; i < COUNT_OF(sections); i++) {
        struct cursor relocations = elf_section_bytes(file, elf_section_named(file, sections[i]));
        for (Elf64_Rela relocation; cursor_read(&relocations, sizeof relocation, &relocation);) {
            uint32_t type = ELF64_R_TYPE(relocation.r_info);
            Elf64_Sym symbol;
            const char *found = (type == ELF_RELOCATION_JUMP_SLOT || type == ELF_RELOCATION_GLOB_DAT) &&
                                        (name || relocation.r_offset == *slot)
                                    ? elf_symbol_at(symbols, ELF64_R_SYM(relocation.r_info), &symbol)
                                    : NULL;
            if (found && symbol.st_shndx == SHN_UNDEF && (!name || strcmp(found, name) == 0)) {
                *slot = relocation.r_offset;
                return found;
            }
        }
    }
    return NULL;
}

/* Describes the PLT entry that `code` starts with. Returns its GOT slot, or 0 if `code` is not an entry. */
static uint64_t read_entry(struct cursor code, struct function *entry)
{
    struct plt_entry found = arch_read_plt_entry(code, entry->address);
    entry->site_offset = found.site_offset;
    entry->site_bytes = found.site_bytes;
    entry->size = found.site_offset + found.site_bytes;
    return found.got_word;
}

/* A position among the entries of all the PLT sections. A zeroed struct is the start. */
struct entry_walk {
    size_t section;
    uint64_t offset;
};

static uint64_t next_entry(const struct elf_file *file, struct entry_walk *walk, struct function *entry)
{
    for (; walk->section < COUNT_OF(plt_sections); walk->section++, walk->offset = 0) {
        const Elf64_Shdr *section = elf_section_named(file, plt_sections[walk->section]);
        struct cursor code = elf_section_bytes(file, section);
        while (walk->offset < cursor_left(&code)) {
            *entry = (struct function){
                .address = section->sh_addr + walk->offset, .is_relocated = true, .is_library_call = true};
            uint64_t slot =
                read_entry(cursor_over(code.at + walk->offset, cursor_left(&code) - walk->offset), entry);
            walk->offset += slot ? round_up(entry->size, PLT_ENTRY_ALIGNMENT) : PLT_ENTRY_ALIGNMENT;
            if (slot)
                return slot;
        }
    }
    return 0;
}

/* These functions return twice or never, look at their caller, or are part of tracing. */
static bool must_be_called_directly(const char *name)
{
    static const char *const prefixes[] = {
        "setjmp",         "_setjmp",        "__sigsetjmp",      "sigsetjmp",
        "vfork",          "getcontext",     "swapcontext",      "setcontext",
        "_Unwind_",       "unw_",           LIBUNWIND_PREFIXES, "__libc_start_main",
        "__cxa_finalize", "__gmon_start__", "mcount",           "__fentry__",
        "__morestack",    "__tls_get_addr", "ftrail_",          "dlopen",
        "dlmopen",        "dlsym",          "dlvsym",           "jump_fcontext",
        "ontop_fcontext"};
    for (size_t i = 0; i < COUNT_OF(prefixes); i++)
        if (span_starts_with(span_of(name), prefixes[i]))
            return true;
    return false;
}

size_t library_calls_max_count(const struct elf_file *file)
{
    size_t bytes = 0;
    for (size_t i = 0; i < COUNT_OF(plt_sections); i++) {
        struct cursor code = elf_section_bytes(file, elf_section_named(file, plt_sections[i]));
        bytes += cursor_left(&code) + PLT_ENTRY_ALIGNMENT;
    }
    return bytes / PLT_ENTRY_ALIGNMENT;
}

bool library_calls_contain(const struct elf_file *file, uint64_t address)
{
    for (size_t i = 0; i < file->section_count; i++) {
        const Elf64_Shdr *section = &file->sections[i];
        if ((section->sh_flags & SHF_EXECINSTR) && address - section->sh_addr < section->sh_size)
            return span_starts_with(span_of(elf_section_name(file, section)), ".plt");
    }
    return false;
}

void library_calls_add(struct function_list *list, const struct elf_file *file)
{
    struct entry_walk walk = {0};
    struct function entry;
    for (uint64_t slot; list->count < list->capacity && (slot = next_entry(file, &walk, &entry));) {
        entry.name = find_import(file, &slot, NULL);
        entry.rank = UINT8_MAX;
        if (entry.name && !must_be_called_directly(entry.name))
            list->items[list->count++] = entry;
    }
}

bool library_calls_bypass_plt(const struct elf_file *file)
{
    struct elf_symbols symbols = elf_symbols(file, SHT_DYNSYM);
    struct cursor relocations = elf_section_bytes(file, elf_section_named(file, ".rela.dyn"));
    size_t slots = 0;
    for (Elf64_Rela relocation; cursor_read(&relocations, sizeof relocation, &relocation);) {
        Elf64_Sym symbol;
        const char *name = ELF64_R_TYPE(relocation.r_info) == ELF_RELOCATION_GLOB_DAT
                               ? elf_symbol_at(symbols, ELF64_R_SYM(relocation.r_info), &symbol)
                               : NULL;
        slots += name && symbol.st_shndx == SHN_UNDEF && ELF64_ST_TYPE(symbol.st_info) == STT_FUNC &&
                 !must_be_called_directly(name);
    }
    struct entry_walk walk = {0};
    struct function entry;
    size_t entries = 0;
    while (entries < slots && next_entry(file, &walk, &entry))
        entries++;
    return entries < slots;
}

struct import_places library_import_places(const struct elf_file *file, const char *name)
{
    struct import_places places = {0};
    struct entry_walk walk = {0};
    struct function entry;
    if (find_import(file, &places.slot, name))
        for (uint64_t slot; !places.entry && (slot = next_entry(file, &walk, &entry));)
            places.entry = slot == places.slot ? entry.address : 0;
    return places;
}
