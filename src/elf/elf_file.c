#include "elf/elf_file.h"

#include "base/locked_file.h"

#include <errno.h>
#include <fcntl.h>
#include <string.h>
#include <sys/mman.h>

static struct cursor file_range(const struct elf_file *file, uint64_t offset, uint64_t size)
{
    return range_fits(offset, size, file->size) ? cursor_over(file->bytes + offset, size)
                                                : (struct cursor){0};
}

static const void *table_at(const struct elf_file *file, uint64_t offset, uint32_t count, size_t item_size)
{
    return offset && offset % sizeof(uint64_t) == 0 ? file_range(file, offset, count * item_size).at : NULL;
}

static int read_tables(struct elf_file *file)
{
    const Elf64_Ehdr *header = file->header;
    if (memcmp(header->e_ident, ELFMAG, SELFMAG) != 0)
        return -ENOEXEC;
    if (header->e_ident[EI_CLASS] != ELFCLASS64 || header->e_machine != ELF_MACHINE ||
        (header->e_type != ET_EXEC && header->e_type != ET_DYN))
        return -ENOTSUP;
    file->segments = table_at(file, header->e_phoff, header->e_phnum, sizeof(Elf64_Phdr));
    file->segment_count = file->segments ? header->e_phnum : 0;
    file->sections = table_at(file, header->e_shoff, header->e_shnum, sizeof(Elf64_Shdr));
    file->section_count = file->sections ? header->e_shnum : 0;
    return file->segments ? 0 : -ENOEXEC;
}

int elf_adopt(struct elf_file *file, const void *pages, size_t size)
{
    file->bytes = pages;
    file->size = size;
    file->header = pages;
    int result = size < sizeof *file->header ? -ENOEXEC : read_tables(file);
    if (result < 0)
        elf_close(file);
    return result;
}

int elf_open(struct elf_file *file, const char *path)
{
    *file = (struct elf_file){0};
    AUTO_CLOSE_KEEPING_LOCKS struct locked_file opened = locked_file_open(AT_FDCWD, path);
    int fd = opened.fd;
    if (fd < 0)
        return fd;
    if (fstat(fd, &file->status) < 0)
        return -errno;
    if (!S_ISREG(file->status.st_mode) || (size_t)file->status.st_size < sizeof(Elf64_Ehdr))
        return -ENOEXEC;
    const void *bytes = mmap(NULL, (size_t)file->status.st_size, PROT_READ, MAP_PRIVATE, fd, 0);
    return bytes == MAP_FAILED ? -errno : elf_adopt(file, bytes, (size_t)file->status.st_size);
}

void elf_close(struct elf_file *file)
{
    if (file->bytes) {
        /* perf never hears of an munmap. It would take this copy for the loaded module, and fail to unwind
         * that. */
        (void)mmap((void *)file->bytes, file->size, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_FIXED, -1,
                   0);
        munmap((void *)file->bytes, file->size);
    }
    *file = (struct elf_file){0};
}

const Elf64_Phdr *elf_segment(const struct elf_file *file, uint32_t type)
{
    for (size_t i = 0; i < file->segment_count; i++)
        if (file->segments[i].p_type == type)
            return &file->segments[i];
    return NULL;
}

const Elf64_Shdr *elf_section_of_type(const struct elf_file *file, uint32_t type)
{
    for (size_t i = 0; i < file->section_count; i++)
        if (file->sections[i].sh_type == type)
            return &file->sections[i];
    return NULL;
}

const char *elf_section_name(const struct elf_file *file, const Elf64_Shdr *section)
{
    struct cursor names = elf_strings(file, file->header->e_shstrndx);
    return section->sh_name < cursor_left(&names) ? (const char *)names.at + section->sh_name : "";
}

const Elf64_Shdr *elf_section_named(const struct elf_file *file, const char *name)
{
    for (size_t i = 0; i < file->section_count; i++)
        if (strcmp(elf_section_name(file, &file->sections[i]), name) == 0)
            return &file->sections[i];
    return NULL;
}

struct cursor elf_section_bytes(const struct elf_file *file, const Elf64_Shdr *section)
{
    if (!section || section->sh_type == SHT_NOBITS)
        return (struct cursor){0};
    return file_range(file, section->sh_offset, section->sh_size);
}

struct cursor elf_strings(const struct elf_file *file, size_t index)
{
    struct cursor strings =
        elf_section_bytes(file, index < file->section_count ? &file->sections[index] : NULL);
    return strings.at && cursor_left(&strings) && strings.end[-1] == '\0' ? strings : (struct cursor){0};
}

struct cursor elf_bytes_at(const struct elf_file *file, uint64_t address, uint32_t flags)
{
    for (size_t i = 0; i < file->segment_count; i++) {
        const Elf64_Phdr *segment = &file->segments[i];
        uint64_t skipped = address - segment->p_vaddr;
        if (segment->p_type == PT_LOAD && (segment->p_flags & flags) == flags && skipped < segment->p_filesz)
            return file_range(file, segment->p_offset + skipped, segment->p_filesz - skipped);
    }
    return (struct cursor){0};
}

/* `notes` are linked at `start`. */
static struct cursor build_id_among(struct cursor notes, uint64_t start, uint64_t *address)
{
    const uint8_t *first = notes.at;
    for (Elf64_Nhdr note; cursor_read(&notes, sizeof note, &note);) {
        const void *owner = cursor_take(&notes, round_up(note.n_namesz, 4));
        const uint8_t *id = cursor_take(&notes, round_up(note.n_descsz, 4));
        if (!owner || !id || note.n_type != NT_GNU_BUILD_ID || note.n_namesz != sizeof ELF_NOTE_GNU ||
            memcmp(owner, ELF_NOTE_GNU, sizeof ELF_NOTE_GNU) != 0)
            continue;
        if (address)
            *address = start + (uint64_t)(id - first);
        return cursor_over(id, note.n_descsz);
    }
    return (struct cursor){0};
}

/*
 * A separate debug file may keep the program's segment table, whose offsets then mean nothing, so sections
 * come first. A program need not have any.
 */
struct cursor elf_build_id(const struct elf_file *file, uint64_t *address)
{
    struct cursor id = {0};
    for (size_t i = 0; i < file->section_count && !id.at; i++) {
        const Elf64_Shdr *section = &file->sections[i];
        if (section->sh_type == SHT_NOTE && (section->sh_flags & SHF_ALLOC))
            id = build_id_among(elf_section_bytes(file, section), section->sh_addr, address);
    }
    for (size_t i = 0; i < file->segment_count && !id.at; i++) {
        const Elf64_Phdr *segment = &file->segments[i];
        if (segment->p_type == PT_NOTE)
            id = build_id_among(file_range(file, segment->p_offset, segment->p_filesz), segment->p_vaddr,
                                address);
    }
    return id;
}

struct elf_symbols elf_symbols(const struct elf_file *file, uint32_t type)
{
    const Elf64_Shdr *table = elf_section_of_type(file, type);
    return table ? (struct elf_symbols){elf_section_bytes(file, table), elf_strings(file, table->sh_link)}
                 : (struct elf_symbols){0};
}

#define NAMES_FETCHED_AHEAD 8

const char *elf_symbol_at(struct elf_symbols symbols, size_t index, Elf64_Sym *symbol)
{
    cursor_take(&symbols.table, index * sizeof *symbol);
    if (!cursor_read(&symbols.table, sizeof *symbol, symbol))
        return NULL;
    /* Most callers go through the whole table, and the names are scattered. */
    Elf64_Word later;
    if (cursor_take(&symbols.table, NAMES_FETCHED_AHEAD * sizeof *symbol) &&
        cursor_read(&symbols.table, sizeof later, &later) && later < cursor_left(&symbols.names))
        __builtin_prefetch(symbols.names.at + later);
    return symbol->st_name < cursor_left(&symbols.names) ? (const char *)symbols.names.at + symbol->st_name
                                                         : "";
}

static bool find_symbol(struct elf_symbols symbols, const char *name, bool is_defined, Elf64_Sym *symbol)
{
    const char *found;
    for (size_t i = 0; (found = elf_symbol_at(symbols, i, symbol)); i++)
        if ((symbol->st_shndx != SHN_UNDEF) == is_defined && ELF64_ST_TYPE(symbol->st_info) != STT_TLS &&
            strcmp(found, name) == 0)
            return true;
    return false;
}

uint64_t elf_find_symbol(const struct elf_file *file, const char *name)
{
    Elf64_Sym symbol;
    return find_symbol(elf_symbols(file, SHT_DYNSYM), name, true, &symbol) ||
                   find_symbol(elf_symbols(file, SHT_SYMTAB), name, true, &symbol)
               ? symbol.st_value
               : 0;
}

static uint32_t defined_in(struct elf_symbols symbols, const char *const *names, size_t count)
{
    uint32_t found = 0;
    Elf64_Sym symbol;
    const char *name;
    for (size_t i = 0; (name = elf_symbol_at(symbols, i, &symbol)); i++) {
        if (symbol.st_shndx == SHN_UNDEF || !symbol.st_value || ELF64_ST_TYPE(symbol.st_info) == STT_TLS)
            continue;
        for (size_t each = 0; each < count; each++)
            if (*name == *names[each] && strcmp(name, names[each]) == 0)
                found |= UINT32_C(1) << each;
    }
    return found;
}

uint32_t elf_defines(const struct elf_file *file, const char *const *names, size_t count)
{
    return defined_in(elf_symbols(file, SHT_DYNSYM), names, count) |
           defined_in(elf_symbols(file, SHT_SYMTAB), names, count);
}

bool elf_imports(const struct elf_file *file, const char *name)
{
    return find_symbol(elf_symbols(file, SHT_DYNSYM), name, false, &(Elf64_Sym){0});
}
