/* libdw unpacks zlib's sections itself, but zstd's only from 0.189 on, and only if it was built with zstd. */
#include "elf/debug/dwarf_file.h"

#include <gelf.h>
#include <zstd.h>

#define COMPRESSED_WITH_ZSTD 2 /* ELFCOMPRESS_ZSTD, which glibc 2.36 does not name */

/* A section that cannot be unpacked stays compressed, and libdw passes over it. */
static void unpack(struct dwarf_file *file, Elf_Scn *section)
{
    GElf_Shdr header;
    GElf_Chdr compression;
    if (!gelf_getshdr(section, &header) || !gelf_getchdr(section, &compression) ||
        compression.ch_type != COMPRESSED_WITH_ZSTD)
        return;
    Elf_Data *data = elf_getdata(section, NULL);
    /* The size comes from the file and may be absurd, so failing to allocate it is no reason to exit. */
    void *bytes = malloc(compression.ch_size);
    if (!bytes || ZSTD_decompress(bytes, compression.ch_size, (const char *)data->d_buf + sizeof compression,
                                  data->d_size - sizeof compression) != compression.ch_size) {
        free(bytes);
        return;
    }
    ARRAY_PUSH(file->sections, bytes);
    data->d_buf = bytes;
    data->d_type = ELF_T_BYTE;
    data->d_size = header.sh_size = compression.ch_size;
    header.sh_flags &= ~(GElf_Xword)SHF_COMPRESSED;
    gelf_update_shdr(section, &header);
}

void dwarf_file_open(struct dwarf_file *file, int fd)
{
    elf_version(EV_CURRENT);
    *file = (struct dwarf_file){.elf = elf_begin(fd, ELF_C_READ_MMAP_PRIVATE, NULL)};
    for (Elf_Scn *section = NULL; (section = elf_nextscn(file->elf, section));)
        unpack(file, section);
    file->dwarf = file->elf ? dwarf_begin_elf(file->elf, DWARF_C_READ, NULL) : NULL;
    /* libdw's own handler exits. */
    if (file->dwarf)
        dwarf_new_oom_handler(file->dwarf, memory_exhausted);
}

void dwarf_file_close(struct dwarf_file *file)
{
    dwarf_end(file->dwarf);
    elf_end(file->elf);
    for (size_t i = 0; i < file->sections.count; i++)
        free(file->sections.items[i]);
    free(file->sections.items);
    *file = (struct dwarf_file){0};
}
