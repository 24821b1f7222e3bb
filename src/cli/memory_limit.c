#include "cli/memory_limit.h"

#include "base/parse.h"
#include "cli/cli.h"

#include <errno.h>
#include <inttypes.h>
#include <sys/resource.h>

#define LIMIT_VARIABLE "FTRAIL_READ_LIMIT_MB"
#define BASE_LIMIT_BYTES (2048 * MB)
#define LIMIT_PER_FILE_BYTE 256
/* Asking the kernel takes microseconds in a process with several threads. */
#define PIECES_BETWEEN_CHECKS 8

static struct {
    uint64_t peak_before;
    uint64_t limit;
} memory;

static uint64_t peak_memory(void)
{
    struct rusage usage;
    getrusage(RUSAGE_SELF, &usage);
    return (uint64_t)usage.ru_maxrss * KB;
}

static void check_memory(void)
{
    static __thread unsigned pieces;
    if (pieces++ % PIECES_BETWEEN_CHECKS || peak_memory() - memory.peak_before <= memory.limit)
        return;
    say("cannot read the whole trace: its threads, calls and names need more than %" PRIu64
        " MB of memory, which is the limit for a file of its size; if you trust it, set " LIMIT_VARIABLE,
        memory.limit / MB);
    exit(STATUS_FAILED);
}

int memory_limit_apply(struct trace *trace, struct error *error)
{
    const char *chosen = getenv(LIMIT_VARIABLE);
    uint64_t megabytes = 0;
    if (chosen && (!parse_u64(chosen, &megabytes) || megabytes - 1 >= UINT32_MAX))
        return FAIL(error, EINVAL, LIMIT_VARIABLE " takes a number of megabytes above 0, not '%.64s'",
                    chosen);
    memory.peak_before = memory.limit ? memory.peak_before : peak_memory();
    memory.limit += chosen ? megabytes * MB : BASE_LIMIT_BYTES + LIMIT_PER_FILE_BYTE * trace->source->bytes;
    trace->before_each_piece = check_memory;
    return 0;
}
