/*
 * A build tool. It makes a copy of the runtime that any loader for this CPU accepts, such as an older
 * glibc's, or musl's. The copy needs only libc.so.6, asks for no symbol versions, and has only weak imports.
 * At run time it sees whether any are missing, and if so does not trace (runtime/core/loader.c). No linker
 * has a flag for this.
 *
 * Usage: unversion INPUT OUTPUT
 */
#include "launch/preload.h"

#include <elf.h>
#include <err.h>
#include <fcntl.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#define DYNAMIC_PACKED_RELOCATIONS 36 /* DT_RELR, which glibc 2.35 does not name */

static const Elf64_Shdr *sections_of(const char *file)
{
    return (const Elf64_Shdr *)(file + ((const Elf64_Ehdr *)file)->e_shoff);
}

static const Elf64_Shdr *section_of_type(const char *file, uint32_t type)
{
    for (size_t i = 0; i < ((const Elf64_Ehdr *)file)->e_shnum; i++)
        if (sections_of(file)[i].sh_type == type)
            return &sections_of(file)[i];
    errx(1, "the runtime has no section of type %#x", type);
}

static void weaken_imports(char *file)
{
    const Elf64_Shdr *table = section_of_type(file, SHT_DYNSYM);
    Elf64_Sym *symbols = (Elf64_Sym *)(file + table->sh_offset);
    Elf64_Versym *versions = (Elf64_Versym *)(file + section_of_type(file, SHT_GNU_versym)->sh_offset);
    for (size_t i = 1; i < table->sh_size / sizeof *symbols; i++) {
        Elf64_Sym *symbol = &symbols[i];
        if (symbol->st_shndx != SHN_UNDEF)
            continue;
        versions[i] = VER_NDX_GLOBAL;
        symbol->st_size = ELF64_ST_BIND(symbol->st_info) == STB_WEAK ? 0 : PRELOAD_REQUIRED_IMPORT;
        symbol->st_info = ELF64_ST_INFO(STB_WEAK, ELF64_ST_TYPE(symbol->st_info));
    }
}

static void drop_needs(char *file)
{
    const Elf64_Shdr *table = section_of_type(file, SHT_DYNAMIC);
    const char *names = file + sections_of(file)[table->sh_link].sh_offset;
    Elf64_Dyn *kept = (Elf64_Dyn *)(file + table->sh_offset);
    for (const Elf64_Dyn *entry = kept; entry->d_tag != DT_NULL; entry++) {
        const char *needed = entry->d_tag == DT_NEEDED ? names + entry->d_un.d_val : "libc.so.6";
        bool is_loader = strncmp(needed, "ld-", strlen("ld-")) == 0;
        if (!is_loader && strcmp(needed, "libc.so.6") != 0)
            errx(1, "the runtime needs %s, but may need libc alone; check CFLAGS and LDFLAGS", needed);
        if (entry->d_tag == DYNAMIC_PACKED_RELOCATIONS)
            errx(1, "the runtime has packed relocations, which older loaders skip; check LDFLAGS");
        if (!is_loader && entry->d_tag != DT_VERNEED && entry->d_tag != DT_VERNEEDNUM)
            *kept++ = *entry;
    }
    *kept = (Elf64_Dyn){.d_tag = DT_NULL};
}

int main(int argc, char **argv)
{
    if (argc != 3)
        errx(2, "usage: unversion INPUT OUTPUT");
    struct stat status;
    int input = open(argv[1], O_RDONLY);
    char *file = input >= 0 && fstat(input, &status) == 0
                     ? mmap(NULL, (size_t)status.st_size, PROT_READ | PROT_WRITE, MAP_PRIVATE, input, 0)
                     : MAP_FAILED;
    if (file == MAP_FAILED)
        err(1, "cannot read %s", argv[1]);
    weaken_imports(file);
    drop_needs(file);
    /* Running programs may have the old file mapped. */
    unlink(argv[2]);
    int output = open(argv[2], O_WRONLY | O_CREAT | O_EXCL, ACCESSPERMS);
    if (output < 0 || write(output, file, (size_t)status.st_size) != status.st_size || close(output) < 0)
        err(1, "cannot write %s", argv[2]);
    return 0;
}
