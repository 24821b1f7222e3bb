#include "launch/program_kind.h"

#include "base/locked_file.h"
#include "base/span.h"
#include "base/system_call.h"

#include <elf.h>
#include <fcntl.h>
#include <limits.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

/* The first two are the kernel's limits on the length of a #! line, and on nested interpreters. */
#define HEAD_BYTES 256
#define SCRIPT_NESTING 5
#define SEGMENTS_AT_ONCE 8
#define SHARED_BUFFER_BYTES (32 * KB)
#define STACK_BUFFER_BYTES 512

union head {
    char text[HEAD_BYTES + 1];
    Elf64_Ehdr elf;
};

static size_t read_at(int fd, void *out, size_t size, uint64_t offset)
{
    long got = SYSTEM_CALL(SYS_pread64, fd, (long)out, (long)size, (long)offset);
    return got < 0 ? 0 : (size_t)got;
}

/* Go makes its own system calls, also when it links libc. Its linker leaves a note. */
static bool has_go_note(int fd, const Elf64_Phdr *segment)
{
    uint32_t words[64] = {0};
    size_t count = read_at(fd, words, min_u64(segment->p_filesz, sizeof words), segment->p_offset) / 4;
    for (size_t at = 0; at + 3 < count; at += 3 + round_up(words[at], 4) / 4 + round_up(words[at + 1], 4) / 4)
        if (memcmp(&words[at + 3], "Go", sizeof "Go") == 0)
            return true;
    return false;
}

static unsigned search_code(int fd, const Elf64_Phdr *segment, uint8_t *buffer, size_t size)
{
    unsigned calls = 0;
    for (uint64_t at = 0;; at += size - SYSTEM_CALL_SPAN_BYTES) {
        size_t got = read_at(fd, buffer, min_u64(segment->p_filesz - at, size), segment->p_offset + at);
        calls |= system_calls_in(buffer, got) & (OWN_EXEC | OWN_MLOCKALL);
        if (got < size)
            return calls;
    }
}

static struct {
    /*
     * Guards `buffer`; in own_calls_of(), the acquiring exchange pairs with the last owner's release store.
     */
    bool is_taken;
    uint8_t buffer[SHARED_BUFFER_BYTES];
} code_scan;

/*
 * The stack may be small, so there is one large static buffer. A thread that finds it taken reads in small
 * steps.
 */
static unsigned own_calls_of(int fd, const Elf64_Phdr *segment)
{
    if (__atomic_exchange_n(&code_scan.is_taken, true, __ATOMIC_ACQUIRE)) {
        uint8_t buffer[STACK_BUFFER_BYTES];
        return search_code(fd, segment, buffer, sizeof buffer);
    }
    unsigned calls = search_code(fd, segment, code_scan.buffer, sizeof code_scan.buffer);
    STORE_RELEASE(code_scan.is_taken, false);
    return calls;
}

static struct program examine_elf(int fd, const Elf64_Ehdr *header, char *loader)
{
    /* e_machine is at the same offset in 32-bit and 64-bit files. */
    if (header->e_ident[EI_CLASS] != ELFCLASS64 || header->e_machine != ELF_MACHINE)
        return (struct program){.kind = header->e_machine == ELF_MACHINE_32_BIT ? PROGRAM_32_BIT
                                                                                : PROGRAM_OTHER_CPU};
    struct program program = {.kind = PROGRAM_STATIC};
    for (size_t first = 0; first < header->e_phnum; first += SEGMENTS_AT_ONCE) {
        Elf64_Phdr segments[SEGMENTS_AT_ONCE] = {0};
        size_t count = min_u64(header->e_phnum - first, SEGMENTS_AT_ONCE);
        read_at(fd, segments, count * sizeof *segments, header->e_phoff + first * sizeof *segments);
        for (const Elf64_Phdr *segment = segments; segment < segments + count; segment++) {
            if (segment->p_type == PT_INTERP)
                program.kind = PROGRAM_DYNAMIC;
            if (segment->p_type == PT_INTERP && loader)
                loader[read_at(fd, loader, PROGRAM_LOADER_BYTES - 1, segment->p_offset)] = '\0';
            if (segment->p_type == PT_NOTE && has_go_note(fd, segment))
                return (struct program){PROGRAM_GO, OWN_EXEC};
            if (segment->p_type == PT_LOAD && (segment->p_flags & PF_X))
                program.own_calls |= own_calls_of(fd, segment);
        }
    }
    return program;
}

static bool is_named_as_loader(const char *path)
{
    for (const char *slash; (slash = strchr(path, '/'));)
        path = slash + 1;
    struct span name = span_of(path);
    static const char valgrind_tool[] = VALGRIND_TOOL_SUFFIX;
    return span_starts_with(name, "ld-linux") || span_starts_with(name, "ld-musl") ||
           span_is(name, "ld.so") ||
           span_is(span_after(name, excess_over(name.length, sizeof valgrind_tool - 1)), valgrind_tool);
}

/* Reads the file's first bytes into `head`, which `path` may point into. A script is PROGRAM_UNKNOWN. */
static struct program examine_file(int directory, const char *path, union head *head, char *loader)
{
    struct stat status = {0};
    /* Opening a pipe or a device could block, or change it. */
    if (SYSTEM_CALL(SYS_newfstatat, directory, (long)path, (long)&status, AT_EMPTY_PATH) < 0 ||
        !S_ISREG(status.st_mode) || !(status.st_mode & (S_IXUSR | S_IXGRP | S_IXOTH)))
        return (struct program){.kind = PROGRAM_MISSING};
    bool may_be_loader = is_named_as_loader(path);
    AUTO_CLOSE_KEEPING_LOCKS struct locked_file opened =
        *path ? locked_file_open(directory, path) : (struct locked_file){directory, true};
    int fd = opened.fd;
    size_t size = read_at(fd, head->text, HEAD_BYTES, 0);
    head->text[size] = '\0';
    struct program program = {.kind = size || !status.st_size ? PROGRAM_UNKNOWN : PROGRAM_UNREADABLE};
    if (size >= sizeof head->elf && memcmp(head->text, ELFMAG, SELFMAG) == 0)
        program = examine_elf(fd, &head->elf, loader);
    if (program.kind == PROGRAM_STATIC && may_be_loader)
        return (struct program){.kind = PROGRAM_LOADER};
    if (program.kind == PROGRAM_DYNAMIC && (status.st_mode & (S_ISUID | S_ISGID)))
        program.kind = PROGRAM_SETUID;
    return program;
}

struct program program_at(int directory, const char *path, char loader[PROGRAM_LOADER_BYTES])
{
    union head head;
    for (int depth = 0; depth <= SCRIPT_NESTING; depth++) {
        struct program program = examine_file(directory, path, &head, loader);
        if (program.kind != PROGRAM_UNKNOWN || head.text[0] != '#' || head.text[1] != '!')
            return program;
        char *start = head.text + 2;
        while (*start == ' ' || *start == '\t')
            start++;
        char *end = start;
        while (*end && *end != ' ' && *end != '\t' && *end != '\n')
            end++;
        *end = '\0';
        if (start == end)
            return program;
        path = start;
        directory = AT_FDCWD;
    }
    return (struct program){.kind = PROGRAM_MISSING};
}

struct program program_in_path(const char *name, const char *search_path)
{
    size_t size = strlen(name) + 1;
    if (strchr(name, '/') || size > NAME_MAX + 1)
        return program_at(AT_FDCWD, name, NULL);
    for (struct span rest = span_of(search_path ? search_path : "/bin:/usr/bin");;) {
        size_t length = span_find(rest, ':');
        if (length < PATH_MAX) {
            char path[length + 1 + size];
            memcpy(path, rest.start, length);
            path[length] = '/';
            memcpy(path + length + (length != 0), name, size);
            struct program program = program_at(AT_FDCWD, path, NULL);
            if (program.kind != PROGRAM_MISSING)
                return program;
        }
        if (length == rest.length)
            return (struct program){.kind = PROGRAM_MISSING};
        rest = span_after(rest, length + 1);
    }
}
