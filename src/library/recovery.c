/*
 * The tools never check an allocation: base/memory.c calls memory_exhausted(), which ends the command. In the
 * library it jumps back to recovery_run() instead. To the trail, such a call looks like a tool that was
 * killed, and the trail is designed to survive that. What the kernel does after a kill is done here:
 * descriptors and mappings are released, and with them the trail's locks, and so is the heap.
 *
 * To learn what a call holds, the library is linked with --wrap for each function in wrapped.txt. The linker
 * then sends the library's own calls of open64() to __wrap_open64(), and leaves the host program's alone.
 *
 * Code that the library can reach must therefore keep four rules:
 * - While it allocates, it holds no mutex, and only resources that came from a function in wrapped.txt. A
 *   block that libc has allocated for it, as scandir() does, would merely leak.
 * - It releases those through such a function too, and not by SYSTEM_CALL.
 * - It keeps none of them from one call to the next.
 * - A thread that it starts does not allocate, since only the caller's thread has somewhere to jump to.
 */
#include "library/recovery.h"

#include "base/memory.h"

#include <dirent.h>
#include <elfutils/libdw.h>
#include <errno.h>
#include <event-parse.h>
#include <fcntl.h>
#include <mntent.h>
#include <setjmp.h>
#include <signal.h>
#include <stdarg.h>
#include <stdio.h>
#include <sys/mman.h>
#include <unistd.h>

#define HEAP_LIST_BITS 10

/* In the order of their release: each may refer to those after it. */
enum resource_kind {
    RESOURCE_DWARF,
    RESOURCE_ELF,
    RESOURCE_EVENT_PARSER,
    RESOURCE_STREAM,
    RESOURCE_DIRECTORY,
    RESOURCE_TEMPORARY_NAME,
    RESOURCE_DESCRIPTOR,
    RESOURCE_MAPPING,
    RESOURCE_HEAP,
};

struct resource {
    struct resource *next;
    enum resource_kind kind;
    uintptr_t handle;
    size_t size; /* of a mapping */
};

struct recovery_point {
    sigjmp_buf start;
    bool *was_refused;
    /* Allocated before a resource is acquired, so that noting the resource cannot fail. */
    struct resource *spare;
    /* One list for each kind, and a hash table for the heap. */
    struct resource *lists[RESOURCE_HEAP + (1 << HEAP_LIST_BITS)];
};

/* NULL outside recovery_run(), and then the wrappers only pass their calls on. */
static __thread struct recovery_point *current;

#define DECLARE(name) __typeof__(name) __real_##name, __attribute__((used)) __wrap_##name

DECLARE(malloc);
DECLARE(free);

static struct resource **list_of(enum resource_kind kind, uintptr_t handle)
{
    return &current->lists[kind + (kind == RESOURCE_HEAP ? hash_address(handle, HEAP_LIST_BITS) : 0)];
}

/* Once memory has been refused, so is all else. The work may have misread that failure, and should stop. */
static bool may_acquire(void)
{
    if (!current)
        return true;
    if (!*current->was_refused && !current->spare)
        current->spare = __real_malloc(sizeof *current->spare);
    if (!*current->was_refused && current->spare)
        return true;
    *current->was_refused = true;
    errno = ENOMEM;
    return false;
}

/* Notes the outcome of an acquisition that may_acquire() has allowed. */
static void note(bool has_succeeded, enum resource_kind kind, uintptr_t handle, size_t size)
{
    if (current && has_succeeded) {
        struct resource **list = list_of(kind, handle);
        *current->spare = (struct resource){*list, kind, handle, size};
        *list = current->spare;
        current->spare = NULL;
    } else if (current && errno == ENOMEM) {
        *current->was_refused = true;
    }
}

/* Drops what lies in a range of handles. A mapping goes if any part of it does, lest it be unmapped twice. */
static void forget(enum resource_kind kind, uintptr_t handle, size_t size)
{
    for (struct resource **link = current ? list_of(kind, handle) : NULL; link && *link;) {
        struct resource *resource = *link;
        if (resource->handle - handle < size || handle - resource->handle < resource->size) {
            *link = resource->next;
            __real_free(resource);
        } else {
            link = &resource->next;
        }
    }
}

#define WRAP_ACQUIRE(kind, type, failed, name, parameters, ...)                                              \
    DECLARE(name);                                                                                           \
    type __wrap_##name parameters                                                                            \
    {                                                                                                        \
        type result = may_acquire() ? __real_##name(__VA_ARGS__) : (failed);                                 \
        note(result != (failed), kind, (uintptr_t)result, 0);                                                \
        return result;                                                                                       \
    }

#define WRAP_RELEASE(kind, result_type, name, type)                                                          \
    DECLARE(name);                                                                                           \
    result_type __wrap_##name(type handle)                                                                   \
    {                                                                                                        \
        forget(kind, (uintptr_t)handle, 1);                                                                  \
        return __real_##name(handle);                                                                        \
    }

/* clang-format off */
WRAP_ACQUIRE(RESOURCE_HEAP, void *, NULL, malloc, (size_t size), size)
WRAP_ACQUIRE(RESOURCE_HEAP, void *, NULL, calloc, (size_t count, size_t size), count, size)
WRAP_RELEASE(RESOURCE_HEAP, void, free, void *)

WRAP_ACQUIRE(RESOURCE_DESCRIPTOR, int, -1, memfd_create, (const char *name, unsigned flags), name, flags)
WRAP_RELEASE(RESOURCE_DESCRIPTOR, int, close, int)

WRAP_ACQUIRE(RESOURCE_STREAM, FILE *, NULL, fopen64, (const char *path, const char *mode), path, mode)
WRAP_ACQUIRE(RESOURCE_STREAM, FILE *, NULL, setmntent, (const char *path, const char *mode), path, mode)
WRAP_RELEASE(RESOURCE_STREAM, int, fclose, FILE *)
WRAP_RELEASE(RESOURCE_STREAM, int, endmntent, FILE *)

WRAP_ACQUIRE(RESOURCE_DIRECTORY, DIR *, NULL, opendir, (const char *path), path)
WRAP_RELEASE(RESOURCE_DIRECTORY, int, closedir, DIR *)

WRAP_RELEASE(RESOURCE_TEMPORARY_NAME, int, unlink, const char *)

WRAP_ACQUIRE(RESOURCE_ELF, Elf *, NULL, elf_begin, (int fd, Elf_Cmd command, Elf *parent), fd, command, parent)
WRAP_RELEASE(RESOURCE_ELF, int, elf_end, Elf *)

WRAP_ACQUIRE(RESOURCE_DWARF, Dwarf *, NULL, dwarf_begin_elf, (Elf *elf, Dwarf_Cmd command, Elf_Scn *group), elf, command, group)
WRAP_RELEASE(RESOURCE_DWARF, int, dwarf_end, Dwarf *)

WRAP_ACQUIRE(RESOURCE_EVENT_PARSER, struct tep_handle *, NULL, tep_alloc, (void))
WRAP_RELEASE(RESOURCE_EVENT_PARSER, void, tep_free, struct tep_handle *)
/* clang-format on */

DECLARE(realloc);
void *__wrap_realloc(void *old, size_t size)
{
    uintptr_t old_handle = (uintptr_t)old;
    void *moved = may_acquire() ? __real_realloc(old, size) : NULL;
    if (moved)
        forget(RESOURCE_HEAP, old_handle, 1);
    note(moved, RESOURCE_HEAP, (uintptr_t)moved, 0);
    return moved;
}

DECLARE(openat64);
int __wrap_openat64(int directory, const char *path, int flags, ...)
{
    va_list arguments;
    va_start(arguments, flags);
    mode_t mode = (flags & O_CREAT) || (flags & O_TMPFILE) == O_TMPFILE ? va_arg(arguments, mode_t) : 0;
    va_end(arguments);
    int fd = may_acquire() ? __real_openat64(directory, path, flags, mode) : -1;
    note(fd >= 0, RESOURCE_DESCRIPTOR, (uintptr_t)fd, 0);
    return fd;
}

DECLARE(open64);
int __wrap_open64(const char *path, int flags, ...)
{
    va_list arguments;
    va_start(arguments, flags);
    mode_t mode = (flags & O_CREAT) || (flags & O_TMPFILE) == O_TMPFILE ? va_arg(arguments, mode_t) : 0;
    va_end(arguments);
    return __wrap_openat64(AT_FDCWD, path, flags, mode);
}

DECLARE(mkostemp64);
int __wrap_mkostemp64(char *path, int flags)
{
    int fd = may_acquire() ? __real_mkostemp64(path, flags) : -1;
    note(fd >= 0, RESOURCE_DESCRIPTOR, (uintptr_t)fd, 0);
    if (fd >= 0 && !may_acquire()) {
        __real_unlink(path);
        __wrap_close(fd);
        return -1;
    }
    note(fd >= 0, RESOURCE_TEMPORARY_NAME, (uintptr_t)path, 0);
    return fd;
}

DECLARE(fdopen);
FILE *__wrap_fdopen(int fd, const char *mode)
{
    FILE *stream = may_acquire() ? __real_fdopen(fd, mode) : NULL;
    if (stream)
        forget(RESOURCE_DESCRIPTOR, (uintptr_t)fd, 1);
    note(stream, RESOURCE_STREAM, (uintptr_t)stream, 0);
    return stream;
}

DECLARE(mmap64);
void *__wrap_mmap64(void *place, size_t size, int protection, int flags, int fd, off64_t offset)
{
    void *start = may_acquire() ? __real_mmap64(place, size, protection, flags, fd, offset) : MAP_FAILED;
    /* A fixed mapping replaces part of one that is noted already. */
    if (start == MAP_FAILED || !(flags & MAP_FIXED))
        note(start != MAP_FAILED, RESOURCE_MAPPING, (uintptr_t)start, size);
    return start;
}

/* Only the runtime moves a mapping to a fixed place, so there is no fifth argument here. */
DECLARE(mremap);
void *__wrap_mremap(void *old, size_t old_size, size_t size, int flags, ...)
{
    void *start = may_acquire() ? __real_mremap(old, old_size, size, flags) : MAP_FAILED;
    /* With no old size, the call makes a second mapping of the same pages. */
    if (start != MAP_FAILED && old_size)
        forget(RESOURCE_MAPPING, (uintptr_t)old, old_size);
    note(start != MAP_FAILED, RESOURCE_MAPPING, (uintptr_t)start, size);
    return start;
}

DECLARE(munmap);
int __wrap_munmap(void *start, size_t size)
{
    forget(RESOURCE_MAPPING, (uintptr_t)start, size);
    return __real_munmap(start, size);
}

static void release(const struct resource *resource)
{
    void *handle = (void *)resource->handle;
    switch (resource->kind) {
    case RESOURCE_DWARF:
        __real_dwarf_end(handle);
        break;
    case RESOURCE_ELF:
        __real_elf_end(handle);
        break;
    case RESOURCE_EVENT_PARSER:
        __real_tep_free(handle);
        break;
    case RESOURCE_STREAM:
        __real_fclose(handle);
        break;
    case RESOURCE_DIRECTORY:
        __real_closedir(handle);
        break;
    case RESOURCE_TEMPORARY_NAME:
        __real_unlink(handle);
        break;
    case RESOURCE_DESCRIPTOR:
        __real_close((int)resource->handle);
        break;
    case RESOURCE_MAPPING:
        __real_munmap(handle, resource->size);
        break;
    case RESOURCE_HEAP:
        __real_free(handle);
        break;
    }
}

static void empty_lists(bool releases)
{
    for (size_t i = 0; i < COUNT_OF(current->lists); i++) {
        for (struct resource *resource; (resource = current->lists[i]);) {
            current->lists[i] = resource->next;
            if (releases)
                release(resource);
            __real_free(resource);
        }
    }
    __real_free(current->spare);
}

/* This takes the place of base/memory_exhausted.c, which the linker then leaves out. */
void memory_exhausted(void)
{
    *current->was_refused = true;
    /* Before the jump, since a temporary name may lie on the stack. */
    empty_lists(true);
    siglongjmp(current->start, true);
}

long recovery_run(long (*work)(void *context), void *context, bool *was_refused)
{
    struct recovery_point point = {.was_refused = was_refused};
    *was_refused = false;
    current = &point;
    /* The jump restores the signal mask, which a change of settings has replaced. */
    if (sigsetjmp(point.start, true)) {
        current = NULL;
        return -ENOMEM;
    }
    /* note() must not take an old ENOMEM for news. */
    errno = 0;
    long result = work(context);
    /* What is left belongs to the caller. */
    empty_lists(false);
    current = NULL;
    return result;
}
