#include "shm/limit_padding.h"

#include "base/pages.h"
#include "base/system_call.h"
#include "shm/mapping.h"

#include <sys/resource.h>

/* Without padding, the runtime takes no more than this fraction of a limit, and only of a large one. */
#define LARGEST_SHARE 16
#define SMALLEST_UNPADDED_BYTES (3072 * MB)
/* A stack trace takes 4 KB of the program's stack. */
#define SMALLEST_STACK_BYTES (4 * KB * LARGEST_SHARE)
/* For what the loader keeps about the runtime, and for the trampolines of libraries that come later. */
#define SPARE_BYTES (1 * MB)
/* Limits are set in kilobytes, so these odd bytes keep a padded one from being mistaken for anyone's own. */
#define PADDING_MARK 341

static const int resources[MEMORY_LIMIT_COUNT] = {RLIMIT_AS, RLIMIT_DATA};

static struct limit kernel_limit(int resource)
{
    struct limit limit = {NO_LIMIT, NO_LIMIT};
    SYSTEM_CALL(SYS_prlimit64, 0, resource, 0, (long)&limit);
    return limit;
}

static bool limits_equal(struct limit a, struct limit b)
{
    return a.soft == b.soft && a.hard == b.hard;
}

static uint64_t plus_padding(uint64_t limit, uint64_t bytes)
{
    uint64_t padding = round_up(bytes, page_bytes()) + SPARE_BYTES + PADDING_MARK;
    return limit < NO_LIMIT - padding ? limit + padding : limit;
}

uint64_t limits_ring_bytes(const struct trail *trail)
{
    uint64_t bytes = 0;
    for (uint32_t index = 0; index < INSTANCE_LIMIT; index++) {
        uint32_t version = LOAD_ACQUIRE(trail->header->instances[index].version);
        if (!version)
            continue;
        const struct settings *settings = trail_settings(trail, index, version);
        struct buffer_shape shape = settings->buffer.shape;
        if (settings->buffer.serial && buffer_valid(&shape))
            bytes += buffer_bytes(&shape, buffer_ready_streams(&shape)) *
                     min_u64((uint64_t)settings->last_buffer + 1, BUFFER_SET_LIMIT);
    }
    return bytes;
}

enum memory_limit limit_of_resource(int resource)
{
    enum memory_limit which = 0;
    while (which < MEMORY_LIMIT_COUNT && resources[which] != resource)
        which++;
    return which;
}

/* The newest entry counts. A scribbled one can only lower a limit that is padded. */
static bool look_up(const struct padding_log *log, enum memory_limit which, struct limit padded,
                    struct limit *own)
{
    uint32_t count = log ? LOAD(log->count) : 0;
    for (uint32_t age = 1; age <= min_u64(count, PADDING_LOG_LENGTH); age++) {
        const struct padding_entry *entry = &log->entries[(count - age) % PADDING_LOG_LENGTH];
        if (LOAD_ACQUIRE(entry->tag) != which + 1U || !limits_equal(entry->padded, padded))
            continue;
        *own = entry->own;
        if (own->soft <= padded.soft && own->hard <= padded.hard && own->soft <= own->hard)
            return true;
    }
    return false;
}

static void add_entry(struct padding_log *log, enum memory_limit which, struct limit padded, struct limit own)
{
    struct limit known;
    if (!log || (look_up(log, which, padded, &known) ? limits_equal(known, own) : limits_equal(padded, own)))
        return;
    struct padding_entry *entry = &log->entries[FETCH_ADD(log->count, 1) % PADDING_LOG_LENGTH];
    STORE(entry->tag, 0);
    __atomic_thread_fence(__ATOMIC_RELEASE);
    entry->padded = padded;
    entry->own = own;
    STORE_RELEASE(entry->tag, which + 1U);
}

static void log_padding(struct limit_padding padding, enum memory_limit which, struct limit padded,
                        struct limit own)
{
    add_entry(padding.own, which, padded, own);
    if (!limits_equal(padded, own))
        add_entry(padding.shared, which, padded, own);
}

struct limit limit_unpadded(struct limit_padding padding, enum memory_limit which, struct limit padded)
{
    struct limit own;
    bool is_padded = padded.soft != NO_LIMIT && (look_up(padding.own, which, padded, &own) ||
                                                 look_up(padding.shared, which, padded, &own));
    return is_padded ? own : padded;
}

struct limit limit_padded(struct limit_padding padding, enum memory_limit which, struct limit own,
                          struct footprint footprint)
{
    if (own.soft > own.hard)
        return own;
    struct limit now = kernel_limit(resources[which]);
    /* A hard limit cannot grow later, so it gets room for a child that maps more than this process. */
    struct limit padded = {.hard = plus_padding(own.hard, 2 * footprint.bytes[which])};
    /* Only a program that raises its own hard limit raises the kernel's, which then checks its privilege. */
    if (own.hard <= limit_unpadded(padding, which, now).hard)
        padded.hard = min_u64(padded.hard, now.hard);
    else
        padded.hard = max_u64(padded.hard, now.hard + 1);
    padded.soft = min_u64(plus_padding(own.soft, footprint.bytes[which]), padded.hard);
    log_padding(padding, which, padded, own);
    return padded;
}

bool limits_are_set(void)
{
    return kernel_limit(RLIMIT_AS).soft != NO_LIMIT || kernel_limit(RLIMIT_DATA).soft != NO_LIMIT;
}

bool limits_allow_stack(void)
{
    return kernel_limit(RLIMIT_STACK).soft >= SMALLEST_STACK_BYTES;
}

enum untraced_reason limits_check(struct limit_padding padding, struct footprint footprint, bool may_pad)
{
    for (enum memory_limit which = 0; which < MEMORY_LIMIT_COUNT; which++) {
        struct limit now = kernel_limit(resources[which]);
        uint64_t own = limit_unpadded(padding, which, now).soft;
        uint64_t bytes = footprint.bytes[which];
        /* Whoever set a limit would not expect it to more than double. */
        bool can_pad = may_pad && bytes <= own && bytes + SPARE_BYTES <= now.hard - own;
        if (!can_pad && (own < SMALLEST_UNPADDED_BYTES || bytes > own / LARGEST_SHARE))
            return which == LIMIT_DATA ? UNTRACED_DATA : UNTRACED_ADDRESS_SPACE;
    }
    return limits_allow_stack() ? UNTRACED_NO_REASON : UNTRACED_STACK;
}

void limits_pad(struct limit_padding padding, struct footprint footprint)
{
    for (enum memory_limit which = 0; which < MEMORY_LIMIT_COUNT; which++) {
        struct limit now = kernel_limit(resources[which]);
        struct limit own = limit_unpadded(padding, which, now);
        struct limit padded = {min_u64(plus_padding(own.soft, footprint.bytes[which]), now.hard), now.hard};
        log_padding(padding, which, padded, own);
        if (!limits_equal(padded, now))
            SYSTEM_CALL(SYS_prlimit64, 0, resources[which], (long)&padded);
    }
}

bool limits_are_padded(struct limit_padding padding)
{
    for (enum memory_limit which = 0; which < MEMORY_LIMIT_COUNT && LOAD(padding.own->count); which++) {
        struct limit now = kernel_limit(resources[which]);
        if (!limits_equal(now, limit_unpadded(padding, which, now)))
            return true;
    }
    return false;
}

void limits_unpad(struct limit_padding padding, int pid)
{
    for (enum memory_limit which = 0; which < MEMORY_LIMIT_COUNT; which++) {
        struct limit now = kernel_limit(resources[which]);
        struct limit own = limit_unpadded(padding, which, now);
        if (!limits_equal(now, own))
            SYSTEM_CALL(SYS_prlimit64, pid, resources[which], (long)&own);
    }
}
