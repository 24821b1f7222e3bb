/* The USDT sites that a file's notes describe, in the format of SystemTap's <sys/sdt.h>. It never calls
 * malloc. */
#pragma once

#include "elf/elf_file.h"

#define USDT_SECTION ".note.stapsdt"
/* A provider's name or a probe's is shorter than this. */
#define USDT_NAME_BYTES 128

/* Addresses are as linked, and texts lie in the file's mapping. */
struct usdt_note {
    uint64_t address;   /* of a NOP */
    uint64_t semaphore; /* of a 16-bit counter in writable memory; 0 if there is none */
    const char *provider;
    const char *name;
    const char *arguments;
    /* The notes of one probe are linked by their indexes, in order. The last one's `next_namesake` is 0. */
    uint32_t first_namesake;
    uint32_t next_namesake;
};

struct usdt_notes {
    struct usdt_note *items; /* in order of address. Folded code has several at one address */
    size_t count;
    size_t capacity;
};

/*
 * Leaves out the notes that make no sense, and those of events that were declared with <ftrail.h>, which are
 * events already. Returns 0 or -ENOMEM.
 */
int usdt_notes_init(struct usdt_notes *notes, const struct elf_file *file);
void usdt_notes_deinit(struct usdt_notes *notes);
