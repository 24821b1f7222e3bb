/* Describes some code of its own to gdb, as a JIT compiler does. It can be part of a program, or a library.
 */
#include "program.h"

#include <stdint.h>

struct entry {
    struct entry *next, *previous;
    const void *file;
    uint64_t file_bytes;
};

struct {
    uint32_t version, action;
    struct entry *changed, *first;
} __jit_debug_descriptor = {1};

static int announcements;

TRACED void __jit_debug_register_code(void)
{
    announcements++;
}

__attribute__((constructor)) static void compile(void)
{
    static char file[1 << 16];
    static struct entry entry = {.file = file};
    entry.file_bytes = fread(file, 1, sizeof file, fopen("compiled.o", "r"));
    CHECK(!__jit_debug_descriptor.first && !__jit_debug_descriptor.changed);
    __jit_debug_descriptor.first = __jit_debug_descriptor.changed = &entry;
    __jit_debug_descriptor.action = 1;
    __jit_debug_register_code();
    CHECK(announcements == 1);
}
