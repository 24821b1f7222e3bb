/*
 * The runtime's own copies of the libc functions that it and its demangler use. They are hidden, so the
 * program never sees them. Without them the runtime would call a program's replacement for malloc, open or
 * strlen, which may be traced or not yet initialised, and libc's memcpy, which uses vector registers.
 *
 * libc's headers are left out: their declarations differ from these in names and attributes only.
 */
#include "arch/cpu.h"
#include "base/pages.h"
#include "base/system_call.h"
#include "runtime/core/state.h"
#include "runtime/interpose/memory_lock.h"
#include "runtime/interpose/own_mappings.h"

#include <errno.h>
#include <linux/fcntl.h>
#include <linux/mman.h>
#include <stdarg.h>

#define EACH_BYTE(byte) (UINT64_C(0x0101010101010101) * (byte))

/* Copies from one to two units, as the first and the last, which may overlap. */
#define COPY_ENDS(to, from, size, unit)                                                                      \
    (__builtin_memcpy(to, from, unit),                                                                       \
     __builtin_memcpy((char *)(to) + (size) - (unit), (const char *)(from) + (size) - (unit), unit))

/* The port's copy may be slow to start, and patching makes millions of copies of single instructions. */
void *memcpy(void *restrict to, const void *restrict from, size_t size)
{
    if (size > 2 * sizeof(uint64_t))
        arch_copy(to, from, size);
    else if (size >= sizeof(uint64_t))
        COPY_ENDS(to, from, size, sizeof(uint64_t));
    else if (size >= sizeof(uint32_t))
        COPY_ENDS(to, from, size, sizeof(uint32_t));
    else
        for (size_t i = 0; i < size; i++)
            ((char *)to)[i] = ((const char *)from)[i];
    return to;
}

void *memmove(void *to, const void *from, size_t size)
{
    if ((uintptr_t)to - (uintptr_t)from >= size)
        arch_copy(to, from, size);
    else
        while (size--)
            ((char *)to)[size] = ((const char *)from)[size];
    return to;
}

void *memset(void *to, int byte, size_t size)
{
    uint64_t word = EACH_BYTE((uint8_t)byte);
    size_t i = 0;
    for (; i + sizeof word <= size; i += sizeof word)
        __builtin_memcpy((char *)to + i, &word, sizeof word);
    for (; i < size; i++)
        ((char *)to)[i] = (char)byte;
    return to;
}

static uint64_t word_at(const void *at)
{
    uint64_t word;
    __builtin_memcpy(&word, at, sizeof word);
    return word;
}

int memcmp(const void *a, const void *b, size_t size)
{
    const uint8_t *x = a;
    const uint8_t *y = b;
    for (; size >= sizeof(uint64_t) && word_at(x) == word_at(y); size -= sizeof(uint64_t))
        x += sizeof(uint64_t), y += sizeof(uint64_t);
    for (; size--; x++, y++)
        if (*x != *y)
            return *x - *y;
    return 0;
}

int bcmp(const void *a, const void *b, size_t size)
{
    return memcmp(a, b, size);
}

static bool has_byte(uint64_t word, uint8_t byte)
{
    word ^= EACH_BYTE(byte);
    return (word - EACH_BYTE(0x01)) & ~word & EACH_BYTE(0x80);
}

/*
 * Finds `wanted`, or else the NUL. A large C++ library has megabytes of symbols, so this goes by words. An
 * aligned word never reaches into the next page.
 */
ALWAYS_INLINE const char *find_or_end(const char *text, char wanted)
{
    for (; (uintptr_t)text % sizeof(uint64_t); text++)
        if (!*text || *text == wanted)
            return text;
    while (!has_byte(word_at(text), 0) && !has_byte(word_at(text), (uint8_t)wanted))
        text += sizeof(uint64_t);
    while (*text && *text != wanted)
        text++;
    return text;
}

size_t strlen(const char *text)
{
    return (size_t)(find_or_end(text, '\0') - text);
}

int strncmp(const char *a, const char *b, size_t size)
{
    for (; size && *a && *a == *b; size--)
        a++, b++;
    return size ? (uint8_t)*a - (uint8_t)*b : 0;
}

int strcmp(const char *a, const char *b)
{
    return strncmp(a, b, SIZE_MAX);
}

char *strchr(const char *text, int wanted)
{
    text = find_or_end(text, (char)wanted);
    return *text == (char)wanted ? (char *)text : NULL;
}

/* Only the demangling of Rust names in Punycode allocates, so a mapping for each allocation will do. */
struct allocation {
    size_t size;
    _Alignas(16) char bytes[];
};

static struct allocation *allocation_of(void *bytes)
{
    return (struct allocation *)((char *)bytes - offsetof(struct allocation, bytes));
}

void *malloc(size_t size)
{
    struct allocation *allocation = pages_create(sizeof *allocation + size);
    if (!allocation)
        return NULL;
    allocation->size = size;
    return allocation->bytes;
}

void free(void *bytes)
{
    if (bytes)
        pages_destroy(allocation_of(bytes), sizeof(struct allocation) + allocation_of(bytes)->size);
}

void *realloc(void *bytes, size_t size)
{
    void *moved = malloc(size);
    if (moved && bytes) {
        memcpy(moved, bytes, min_u64(size, allocation_of(bytes)->size));
        free(bytes);
    }
    return moved;
}

#define CALL(...) system_call_with_errno((const long[7]){__VA_ARGS__})

/* The runtime creates no file with this, so there is no mode. The "64" names are what libc's headers ask for.
 */
int open64(const char *path, int flags, ...)
{
    return (int)CALL(SYS_openat, AT_FDCWD, (long)path, flags);
}

int close(int fd)
{
    return (int)CALL(SYS_close, fd);
}

int fstat64(int fd, void *status)
{
    return (int)CALL(SYS_newfstatat, fd, (long)"", (long)status, AT_EMPTY_PATH);
}

int stat64(const char *path, void *status)
{
    return (int)CALL(SYS_newfstatat, AT_FDCWD, (long)path, (long)status);
}

long readlink(const char *path, char *out, size_t size)
{
    return CALL(SYS_readlinkat, AT_FDCWD, (long)path, (long)out, (long)size);
}

int fallocate64(int fd, int mode, long offset, long size)
{
    return (int)CALL(SYS_fallocate, fd, mode, offset, size);
}

/*
 * Keeps `core_state.mapped_bytes`, given the result of a call that turned `old_size` bytes into `new_size`.
 */
static long count_mapping(long result, size_t old_size, size_t new_size)
{
    if (result != -1)
        FETCH_ADD(core_state.mapped_bytes,
                  round_up(new_size, page_bytes()) - round_up(old_size, page_bytes()));
    return result;
}

/* The runtime uses MAP_FIXED and MREMAP_FIXED only over its own mappings. */
void *mmap64(void *hint, size_t size, int protection, int flags, int fd, long offset)
{
    long result = (long)map_unlocked(hint, size, protection, flags, fd, offset);
    if (result != -1 && !(flags & MAP_FIXED))
        own_mappings_add((uintptr_t)result, size);
    return (void *)count_mapping(result, flags & MAP_FIXED ? size : 0, size);
}

void *mremap(void *start, size_t size, size_t new_size, int flags, ...)
{
    va_list list;
    va_start(list, flags);
    void *place = flags & MREMAP_FIXED ? va_arg(list, void *) : NULL;
    va_end(list);
    own_mappings_remove((uintptr_t)start, size);
    long result = CALL(SYS_mremap, (long)start, (long)size, (long)new_size, flags, (long)place);
    if (result == -1)
        own_mappings_add((uintptr_t)start, size);
    else if (!place)
        own_mappings_add((uintptr_t)result, new_size);
    return (void *)count_mapping(result, size, place ? 0 : new_size);
}

int munmap(void *start, size_t size)
{
    own_mappings_remove((uintptr_t)start, size);
    return (int)count_mapping(CALL(SYS_munmap, (long)start, (long)size), size, 0);
}

int mprotect(void *start, size_t size, int protection)
{
    return (int)CALL(SYS_mprotect, (long)start, (long)size, protection);
}

int madvise(void *start, size_t size, int advice)
{
    return (int)CALL(SYS_madvise, (long)start, (long)size, advice);
}

int mlock(const void *start, size_t size)
{
    return (int)CALL(SYS_mlock, (long)start, (long)size);
}

unsigned geteuid(void)
{
    return (unsigned)SYSTEM_CALL(SYS_geteuid);
}
