#include "elf/library_calls.h"

#include "base/span.h"

#include <string.h>

/* Entries start at multiples of this. */
#define ENTRY_STEP 8

static const char *const plt_sections[] = {".plt", ".plt.sec", ".plt.got"};

/* Finds an import by `name`, or if that is NULL, by its slot. Returns its name, or NULL. */
static const char *find_import(const struct elf_file *file, uint64_t *slot, const char *name)
{
    static const char *const sections[] = {".rela.plt", ".rela.dyn"};
    struct elf_symbols symbols = elf_symbols(file, SHT_DYNSYM);
    for (size_t i = 0; i < COUNT_OF(sections); i++) {
        struct cursor relocations = elf_section_bytes(file, elf_section_named(file, sections[i]));
        for (Elf64_Rela relocation; cursor_read(&relocations, sizeof relocation, &relocation);) {
            uint32_t type = ELF64_R_TYPE(relocation.r_info);
            Elf64_Sym symbol;
            const char *found = (type == R_X86_64_JUMP_SLOT || type == R_X86_64_GLOB_DAT) &&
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

/* Reads "[endbr64] [bnd] jmp *slot(%rip)". Returns the slot, or 0. */
static uint64_t read_entry(struct cursor code, struct function *entry)
{
    entry->site_offset = function_site_offset(code);
    cursor_take(&code, entry->site_offset);
    const uint8_t *site = code.at;
    cursor_take(&code, cursor_left(&code) && *code.at == 0xf2);
    const uint8_t *opcode = cursor_take(&code, 2);
    int32_t distance = (int32_t)cursor_u32(&code);
    if (code.failed || opcode[0] != 0xff || opcode[1] != 0x25)
        return 0;
    entry->site_bytes = (uint8_t)(code.at - site);
    entry->size = entry->site_offset + entry->site_bytes;
    return entry->address + entry->size + (uint64_t)(int64_t)distance;
}

/* Steps through all sections' entries. Start with zeros. */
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
                .address = section->sh_addr + walk->offset, .is_moved = true, .is_library_call = true};
            uint64_t slot =
                read_entry(cursor_over(code.at + walk->offset, cursor_left(&code) - walk->offset), entry);
            walk->offset += slot ? round_up(entry->size, ENTRY_STEP) : ENTRY_STEP;
            if (slot)
                return slot;
        }
    }
    return 0;
}

/* These return twice or never, look at their caller, or are part of tracing. */
static bool must_be_called_directly(const char *name)
{
    static const char *const prefixes[] = {"setjmp",
                                           "_setjmp",
                                           "__sigsetjmp",
                                           "sigsetjmp",
                                           "vfork",
                                           "getcontext",
                                           "swapcontext",
                                           "setcontext",
                                           "_Unwind_",
                                           "unw_",
                                           "_Ux86_64_",
                                           "_ULx86_64_",
                                           "__libc_start_main",
                                           "__cxa_finalize",
                                           "__gmon_start__",
                                           "mcount",
                                           "__fentry__",
                                           "__morestack",
                                           "__tls_get_addr",
                                           "ftrail_",
                                           "dlopen",
                                           "dlmopen",
                                           "dlsym",
                                           "dlvsym",
                                           "jump_fcontext",
                                           "ontop_fcontext"};
    for (size_t i = 0; i < COUNT_OF(prefixes); i++)
        if (span_starts_with(span_of(name), prefixes[i]))
            return true;
    return false;
}

size_t library_calls_room(const struct elf_file *file)
{
    size_t bytes = 0;
    for (size_t i = 0; i < COUNT_OF(plt_sections); i++) {
        struct cursor code = elf_section_bytes(file, elf_section_named(file, plt_sections[i]));
        bytes += cursor_left(&code) + ENTRY_STEP;
    }
    return bytes / ENTRY_STEP;
}

bool library_calls_hold(const struct elf_file *file, uint64_t address)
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
        const char *name = ELF64_R_TYPE(relocation.r_info) == R_X86_64_GLOB_DAT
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
