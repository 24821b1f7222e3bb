/* A file's debug information, however its sections are compressed. */
#pragma once

#include "base/memory.h"

#include <elfutils/libdw.h>

/* A zeroed struct is closed. */
struct dwarf_file {
    Dwarf *dwarf; /* NULL if the file has none that can be read */
    Elf *elf;
    ARRAY(void *) sections;
};

/* The caller still owns `fd`, and must keep it open until dwarf_file_close(). */
void dwarf_file_open(struct dwarf_file *file, int fd);
void dwarf_file_close(struct dwarf_file *file);
