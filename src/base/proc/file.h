/*
 * Reads the files and directories of /proc piece by piece. Each format has its parser in this folder, and
 * none of them allocates. This file and maps.h also use nothing of libc, so the runtime may call them.
 */
#pragma once

#include "base/base.h"

struct proc_file {
    int fd; /* if it is negative, the file reads as empty */
    char *buffer;
    size_t capacity;
    size_t at; /* the unread bytes of `buffer` lie from here to `end` */
    size_t end;
    uint64_t offset; /* of the file's next byte that is not in the buffer */
};

/* Reads an open file from its start, through a buffer that lasts as long as the enclosing block. */
#define PROC_FILE(descriptor, bytes)                                                                         \
    ((struct proc_file){                                                                                     \
        .fd = (descriptor), .buffer = (char *)(uint64_t[(bytes) / 8]){0}, .capacity = (bytes)})

/* Whether there was more text. If so, `out` has as much of it as fits, up to the next `separator`. */
bool proc_next_text(struct proc_file *file, char separator, size_t size, char *out);

/* The name of a directory's next entry, or NULL. It lasts until the next call. */
const char *proc_next_entry(struct proc_file *directory);
/* The same for its next entry that is a number. */
const char *proc_next_name(struct proc_file *directory);

/* Reads the digits at *text, and steps over them and over the one character that ends them. */
uint64_t proc_take_number(const char **text, unsigned base);
