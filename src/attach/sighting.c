#include "attach/sighting.h"

#include <errno.h>
#include <fcntl.h>
#include <string.h>
#include <sys/epoll.h>
#include <sys/syscall.h>
#include <sys/uio.h>
#include <unistd.h>

/* A signal's frame would take this much below the stack pointer, so no other thread can be using it. */
#define DEAD_STACK_BYTES (2 * KB)

int sighting_open_runs(const struct target *target, pid_t tid)
{
    AUTO_FREE char *path = string_format("/proc/%d/task/%d/schedstat", target->pid, tid);
    return open(path, O_RDONLY | O_CLOEXEC);
}

struct thread_runs sighting_read_runs(int fd)
{
    char text[96] = "";
    const char *last = pread(fd, text, sizeof text - 1, 0) > 0 ? strrchr(text, ' ') : NULL;
    return (struct thread_runs){last ? strtoull(last, NULL, 10) : 0, strtoull(text, NULL, 10)};
}

bool sighting_read(const struct target *target, pid_t tid, struct sighting *sighting)
{
    char text[256];
    char *rest = text;
    if (target_read_thread_file(target, tid, "syscall", sizeof text, text) < 0 || *text < '0' || *text > '9')
        return false;
    sighting->call = (struct call){.number = strtol(text, &rest, 10), .result = -EINTR};
    for (size_t i = 0; i < COUNT_OF(sighting->call.arguments); i++)
        sighting->call.arguments[i] = strtoull(rest, &rest, 16);
    sighting->stack_pointer = strtoull(rest, &rest, 16);
    sighting->program_counter = strtoull(rest, &rest, 16);
    return true;
}

/* How many reads and writes the thread has finished. */
static uint64_t read_transfers(const struct target *target, pid_t tid)
{
    char text[512] = "";
    target_read_thread_file(target, tid, "io", sizeof text, text);
    const char *counts = strstr(text, "syscr:");
    if (!counts)
        return 0;
    char *rest;
    uint64_t reads = strtoull(counts + strlen("syscr:"), &rest, 10);
    const char *writes = strstr(rest, "syscw:");
    return reads + (writes ? strtoull(writes + strlen("syscw:"), NULL, 10) : 0);
}

/* Unlike /proc/PID/mem, process_vm_readv() neither grows a stack nor reads its guard page. */
static void read_if_mapped(pid_t tid, uintptr_t address, size_t size, void *out)
{
    process_vm_readv(tid, &(struct iovec){out, size}, 1, &(struct iovec){(void *)address, size}, 1, 0);
}

uint64_t sighting_fingerprint(const struct target *target, pid_t tid, const struct sighting *sighting)
{
    struct {
        uint64_t transfers;
        uint8_t dead_stack[DEAD_STACK_BYTES];
        uint8_t first_event[16]; /* the kernel writes it only as it returns */
    } traces = {.transfers = read_transfers(target, tid)};
    long number = sighting->call.number;
    read_if_mapped(tid, sighting->stack_pointer - DEAD_STACK_BYTES, DEAD_STACK_BYTES, traces.dead_stack);
    if (number == SYSTEM_CALL_EPOLL_WAIT || number == SYS_epoll_pwait || number == SYS_epoll_pwait2)
        read_if_mapped(tid, sighting->call.arguments[1], sizeof(struct epoll_event), traces.first_event);
    return hash_bytes(HASH_SEED, &traces, sizeof traces);
}
