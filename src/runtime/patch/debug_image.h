/*
 * Describes an area's trampolines to gdb, in a live process or a core dump, as a JIT compiler describes its
 * code: by a small ELF file in memory. For use under the runtime's lock.
 */
#pragma once

#include "base/base.h"

/* An image lies just before the area's unwind tables, and takes those in as its .eh_frame. */
#define DEBUG_IMAGE_BYTES 1024

/*
 * gdb finds two symbols by their names. They are dynamic, so that stripping leaves them. Their version is not
 * a default one, so the loader never gives them to a JIT compiler that has symbols of the same names.
 */
#define EXPORT_FOR_DEBUGGER(symbol, name) __asm__(".symver " #symbol ", " #name "@FTRAIL_DEBUGGER")

/* The list of images, in the form that gdb reads. */
struct debug_images {
    uint32_t version;
    uint32_t action;
    struct debug_entry *changed;
    struct debug_entry *first;
};

void debug_image_add(void *memory, const uint8_t *code, size_t code_bytes, size_t table_bytes);
void debug_image_remove(void *memory);
