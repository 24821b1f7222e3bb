#include "elf/private_library.h"

#include "base/io.h"
#include "base/pages.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <stdio.h>
#include <string.h>
#include <sys/mman.h>

/* A hardened library calls these two only if it finds its own state to be corrupt. */
_Noreturn void __stack_chk_fail(void);
_Noreturn void __assert_fail(const char *condition, const char *file, unsigned line, const char *function);

static void *import_named(const char *name)
{
    /* The _chk functions take one more argument, which the plain ones ignore. */
    static const struct {
        const char *name;
        void *function;
    } imports[] = {
        {"memcpy", memcpy},
        {"__memcpy_chk", memcpy},
        {"memmove", memmove},
        {"__memmove_chk", memmove},
        {"memset", memset},
        {"__memset_chk", memset},
        {"memcmp", memcmp},
        {"bcmp", memcmp},
        {"strlen", strlen},
        {"__stack_chk_fail", __stack_chk_fail},
        {"__assert_fail", __assert_fail},
    };
    for (size_t i = 0; i < COUNT_OF(imports); i++)
        if (strcmp(imports[i].name, name) == 0)
            return imports[i].function;
    return NULL;
}

static int map_segment(const struct private_library *library, const Elf64_Phdr *segment, int fd)
{
    size_t skew = segment->p_vaddr % page_bytes();
    struct cursor bytes = elf_bytes_at(&library->file, segment->p_vaddr, 0);
    /*
     * A writable segment is copied and not mapped, because relocations change it, and its .bss must be zeros.
     */
    if (segment->p_flags & PF_W) {
        if (!bytes.at)
            return -ELIBBAD;
        memcpy(library->base + segment->p_vaddr, bytes.at, cursor_left(&bytes));
        return 0;
    }
    void *mapped = mmap(library->base + segment->p_vaddr - skew, segment->p_filesz + skew,
                        PROT_READ | (segment->p_flags & PF_X ? PROT_EXEC : 0), MAP_PRIVATE | MAP_FIXED, fd,
                        (off_t)(segment->p_offset - skew));
    return mapped == MAP_FAILED ? -errno : 0;
}

static int relocate(const struct private_library *library, const Elf64_Shdr *section)
{
    struct elf_symbols symbols = elf_symbols(&library->file, SHT_DYNSYM);
    struct cursor relocations = elf_section_bytes(&library->file, section);
    for (Elf64_Rela relocation; cursor_read(&relocations, sizeof relocation, &relocation);) {
        uint32_t type = ELF64_R_TYPE(relocation.r_info);
        Elf64_Sym symbol = {0};
        const char *name = elf_symbol_at(symbols, ELF64_R_SYM(relocation.r_info), &symbol);
        if (!name || !range_fits(relocation.r_offset, sizeof(uintptr_t), library->size) ||
            (type != ELF_RELOCATION_RELATIVE && type != ELF_RELOCATION_ABSOLUTE &&
             type != ELF_RELOCATION_GLOB_DAT && type != ELF_RELOCATION_JUMP_SLOT))
            return -ELIBBAD;
        bool is_import = *name && symbol.st_shndx == SHN_UNDEF;
        uintptr_t value =
            is_import ? (uintptr_t)import_named(name) : (uintptr_t)library->base + symbol.st_value;
        /* A weak import may stay unresolved, because a library tests it before calling it. */
        if ((!value && ELF64_ST_BIND(symbol.st_info) != STB_WEAK &&
             library->other_imports == IMPORTS_REFUSED) ||
            ELF64_ST_TYPE(symbol.st_info) == STT_GNU_IFUNC)
            return -ELIBBAD;
        value += type == ELF_RELOCATION_JUMP_SLOT ? 0 : (uintptr_t)relocation.r_addend;
        memcpy(library->base + relocation.r_offset, &value, sizeof value);
    }
    return 0;
}

/* Packed relative relocations: an address, then bitmaps of the words that follow it. */
static void relocate_packed(const struct private_library *library, const Elf64_Shdr *section)
{
    struct cursor entries = elf_section_bytes(&library->file, section);
    for (uint64_t entry, at = 0; cursor_read(&entries, sizeof entry, &entry);) {
        bool is_bitmap = entry & 1;
        at = is_bitmap ? at : entry;
        for (unsigned bit = 0; bit < (is_bitmap ? 63 : 1); bit++, at += sizeof(uintptr_t))
            if ((!is_bitmap || (entry >> (bit + 1) & 1)) && range_fits(at, sizeof(uintptr_t), library->size))
                *(uintptr_t *)(library->base + at) += (uintptr_t)library->base;
    }
}

static int load(struct private_library *library, int fd)
{
    const struct elf_file *file = &library->file;
    for (size_t i = 0; i < file->segment_count; i++)
        if (file->segments[i].p_type == PT_LOAD)
            library->size = max_u64(library->size, file->segments[i].p_vaddr + file->segments[i].p_memsz);
    if (!file->section_count || !library->size)
        return -ELIBBAD;
    library->base = pages_create(library->size);
    int result = library->base ? 0 : -ENOMEM;
    for (size_t i = 0; i < file->segment_count && result == 0; i++)
        if (file->segments[i].p_type == PT_LOAD)
            result = map_segment(library, &file->segments[i], fd);
    for (size_t i = 0; i < file->section_count && result == 0; i++) {
        if (file->sections[i].sh_type == SHT_RELA)
            result = relocate(library, &file->sections[i]);
        else if (file->sections[i].sh_type == ELF_SECTION_PACKED_RELOCATIONS)
            relocate_packed(library, &file->sections[i]);
    }
    return result;
}

static int open_at(struct private_library *library, const char *path, enum other_imports other_imports)
{
    *library = (struct private_library){.other_imports = other_imports};
    int result = elf_open(&library->file, path);
    /* A library for another CPU is as good as absent. */
    if (result == -ENOTSUP || result == -ENOTDIR)
        return -ENOENT;
    if (result < 0)
        return result == -ENOEXEC ? -ELIBBAD : result;
    /* elf_open() closes its descriptor before this one is opened, so one free descriptor is enough. */
    AUTO_CLOSE int fd = open(path, O_RDONLY | O_CLOEXEC);
    result = fd < 0 ? -errno : load(library, fd);
    if (result < 0)
        private_library_close(library);
    return result;
}

int private_library_search(struct private_library *library, const char *file,
                           enum other_imports other_imports)
{
    static const char *const directories[] = {DECODER_LIBRARY_DIRECTORY, LIBLZMA_DIRECTORY, LIBZ_DIRECTORY,
                                              LIBRARY_DIRECTORY,         "/usr/lib64",      "/usr/lib",
                                              "/usr/local/lib"};
    int failure = -ENOENT;
    for (size_t i = 0; i < COUNT_OF(directories); i++) {
        char path[PATH_MAX];
        snprintf(path, sizeof path, "%s/%s", directories[i], file);
        /* If the compiler did not find a library, its directory is ".", which must never be searched. */
        int result = *directories[i] == '/' ? open_at(library, path, other_imports) : -ENOENT;
        if (result == 0)
            return 0;
        if (failure == -ENOENT)
            failure = result;
    }
    return failure;
}

void private_library_close(struct private_library *library)
{
    pages_destroy(library->base, library->size);
    elf_close(&library->file);
    *library = (struct private_library){0};
}

void *private_library_find(const struct private_library *library, const char *name)
{
    uint64_t address = elf_find_symbol(&library->file, name);
    return address ? library->base + address : NULL;
}
