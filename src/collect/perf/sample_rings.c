/*
 * An event that children inherit can have a ring only if it is bound to a CPU, so each CPU has two rings:
 *
 *   log      major faults, with the records of mappings and threads; and ticks. It is drained.
 *   faults   each page fault, and each minor one again once it is served. A program can make a million a
 *            second, and only the last matter, so this ring overwrites itself and is read only after a death.
 *
 * The kernel counts a fault before it looks at the address, and counts it as minor or major only if it has
 * served it. A fault with no such partner is one that became SIGSEGV or SIGBUS.
 */
#include "collect/perf/sample_rings.h"

#include "arch/arch.h"
#include "base/cursor.h"
#include "base/io.h"
#include "base/pages.h"
#include "shm/live.h"

#include <errno.h>
#include <linux/perf_event.h>
#include <string.h>
#include <sys/ioctl.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/syscall.h>

#define RING_BYTES (64 * KB)
/* The descriptors that are left for the recorder's other work. */
#define SPARE_DESCRIPTORS 64

enum perf_event {
    EVENT_MAJOR,
    EVENT_FAULT,
    EVENT_MINOR,
    EVENT_TICK,
    EVENT_COUNT,
};

/* The events of one ring are told apart by the sizes of their samples. */
#define SERVED_BYTES 24
#define TICK_BYTES 32
#define FAULT_BYTES 56

struct perf_map {
    int fd;
    struct perf_event_mmap_page *page; /* NULL for a CPU that is offline */
};

struct cpu_rings {
    struct perf_map log;
    struct perf_map faults;
    uint64_t head_at_switch; /* of `faults`, when they were last switched on */
};

struct open_event {
    int fd;
    enum perf_event event;
};

struct sample_rings {
    ARRAY(struct cpu_rings) cpus;
    ARRAY(struct open_event) events;
    size_t events_per_cpu;
    struct samples waiting;
};

static struct perf_event_attr attributes_of(enum perf_event event, bool at_exec)
{
    static const uint64_t configs[] = {PERF_COUNT_SW_PAGE_FAULTS_MAJ, PERF_COUNT_SW_PAGE_FAULTS,
                                       PERF_COUNT_SW_PAGE_FAULTS_MIN, PERF_COUNT_SW_CPU_CLOCK};
    static const uint64_t fields[EVENT_COUNT] = {[EVENT_FAULT] = PERF_SAMPLE_IP | PERF_SAMPLE_ADDR |
                                                                 PERF_SAMPLE_REGS_USER,
                                                 [EVENT_TICK] = PERF_SAMPLE_IP};
    struct perf_event_attr attributes = {
        .type = PERF_TYPE_SOFTWARE,
        .size = sizeof attributes,
        .config = configs[event],
        .sample_period = event == EVENT_TICK ? TICK_PERIOD_NS : 1,
        .sample_type = PERF_SAMPLE_TID | PERF_SAMPLE_TIME | fields[event],
        .sample_regs_user = event == EVENT_FAULT ? UINT64_C(1) << PERF_STACK_POINTER_BIT : 0,
        .sample_id_all = true,
        .write_backward = event == EVENT_FAULT || event == EVENT_MINOR,
        .disabled = at_exec,
        .enable_on_exec = at_exec,
        .inherit = true,
        .exclude_kernel = true,
        .exclude_hv = true,
        .use_clockid = true,
        .clockid = CLOCK_MONOTONIC,
        .watermark = true,
        .wakeup_watermark = RING_BYTES,
    };
    attributes.task = attributes.comm = attributes.comm_exec = attributes.mmap = attributes.mmap2 =
        event == EVENT_MAJOR;
    return attributes;
}

static int refuse(int code, struct error *error)
{
    char level[16];
    if (read_short_file("/proc/sys/kernel/perf_event_paranoid", sizeof level, level) < 0)
        return FAIL(error, code, "the kernel has no perf events");
    if (code == EACCES && strtol(level, NULL, 10) > 2)
        return FAIL(error, code, "perf is forbidden ('sysctl kernel.perf_event_paranoid=2' allows it)");
    if (code == EACCES || code == EPERM || code == ENOSYS)
        return FAIL(error, code, "perf is forbidden (by a seccomp profile or a security module)");
    return FAIL(error, code, "perf_event_open failed (%s)", strerror(code));
}

static int connect_ring(struct perf_map *ring, int fd, bool overwrites, struct error *error)
{
    if (ring->page)
        return ioctl(fd, PERF_EVENT_IOC_SET_OUTPUT, ring->fd) < 0 ? refuse(errno, error) : 0;
    void *pages =
        mmap(NULL, page_bytes() + RING_BYTES, PROT_READ | (overwrites ? 0 : PROT_WRITE), MAP_SHARED, fd, 0);
    if (pages == MAP_FAILED)
        return FAIL(error, ENOMEM, "perf may lock no more memory (kernel.perf_event_mlock_kb, ulimit -l)");
    *ring = (struct perf_map){fd, pages};
    return 0;
}

static int follow_on_cpu(struct sample_rings *rings, pid_t thread, size_t cpu, bool at_exec,
                         struct error *error)
{
    struct cpu_rings *pair = &rings->cpus.items[cpu];
    int result = 0;
    for (enum perf_event event = 0; event < rings->events_per_cpu && result == 0; event++) {
        struct perf_event_attr attributes = attributes_of(event, at_exec);
        int fd = (int)syscall(SYS_perf_event_open, &attributes, thread, (int)cpu, -1, PERF_FLAG_FD_CLOEXEC);
        if (fd < 0)
            return errno == ENODEV || errno == ESRCH ? 0 : refuse(errno, error);
        ARRAY_PUSH(rings->events, (struct open_event){fd, event});
        result = connect_ring(attributes.write_backward ? &pair->faults : &pair->log, fd,
                              attributes.write_backward, error);
    }
    return result;
}

struct sample_rings *sample_rings_create(const pid_t *threads, size_t count, bool with_ticks, bool at_exec,
                                         struct error *error)
{
    struct sample_rings *rings = allocate_zeroed(1, sizeof *rings);
    rings->events_per_cpu = with_ticks ? EVENT_COUNT : EVENT_TICK;
    ARRAY_RESERVE(rings->cpus, live_count_cpus());
    rings->cpus.count = live_count_cpus();
    struct rlimit files = {0};
    getrlimit(RLIMIT_NOFILE, &files);
    /* The program has been forked by now, so it does not inherit the raised limit. */
    if (setrlimit(RLIMIT_NOFILE, &(struct rlimit){files.rlim_max, files.rlim_max}) == 0)
        files.rlim_cur = files.rlim_max;
    int result = 0;
    if (count * sample_rings_count_events(rings) + SPARE_DESCRIPTORS > files.rlim_cur)
        result = FAIL(error, EMFILE, "perf needs more open files than ulimit -n allows");
    for (size_t i = 0; i < count; i++)
        for (size_t cpu = 0; cpu < rings->cpus.count && result == 0; cpu++)
            result = follow_on_cpu(rings, threads[i], cpu, at_exec, error);
    if (result == 0)
        return rings;
    sample_rings_destroy(rings);
    errno = -result;
    return NULL;
}

void sample_rings_destroy(struct sample_rings *rings)
{
    for (size_t cpu = 0; cpu < rings->cpus.count; cpu++) {
        const struct cpu_rings *pair = &rings->cpus.items[cpu];
        if (pair->log.page)
            munmap(pair->log.page, page_bytes() + RING_BYTES);
        if (pair->faults.page)
            munmap(pair->faults.page, page_bytes() + RING_BYTES);
    }
    for (size_t i = 0; i < rings->events.count; i++)
        close(rings->events.items[i].fd);
    for (size_t i = 0; i < rings->waiting.count; i++)
        free(rings->waiting.items[i].path);
    free(rings->waiting.items);
    free(rings->events.items);
    free(rings->cpus.items);
    free(rings);
}

static void switch_event(const struct sample_rings *rings, enum perf_event event, bool on)
{
    for (size_t i = 0; i < rings->events.count; i++)
        if (rings->events.items[i].event == event)
            ioctl(rings->events.items[i].fd, on ? PERF_EVENT_IOC_ENABLE : PERF_EVENT_IOC_DISABLE, 0);
}

/* The kernel writes this ring backwards, so its head counts down from 0. */
static uint64_t fault_head(const struct cpu_rings *pair)
{
    return pair->faults.page ? LOAD_ACQUIRE(pair->faults.page->data_head) : 0;
}

void sample_rings_switch(struct sample_rings *rings, enum sample_stream stream, bool on)
{
    if (stream == STREAM_TICKS) {
        switch_event(rings, EVENT_TICK, on);
        return;
    }
    /*
     * Minor faults are switched on first, so that every fault from here on is followed by its sample of being
     * served.
     */
    switch_event(rings, EVENT_MINOR, on);
    switch_event(rings, EVENT_FAULT, on);
    for (size_t cpu = 0; on && cpu < rings->cpus.count; cpu++)
        rings->cpus.items[cpu].head_at_switch = fault_head(&rings->cpus.items[cpu]);
}

static void copy_out(const struct perf_map *ring, uint64_t position, size_t size, void *out)
{
    const uint8_t *data = (const uint8_t *)ring->page + page_bytes();
    size_t before_end = min_u64(size, RING_BYTES - position % RING_BYTES);
    memcpy(mempcpy(out, data + position % RING_BYTES, before_end), data, size - before_end);
}

static uint64_t cursor_u64(struct cursor *cursor)
{
    uint64_t value;
    cursor_read(cursor, sizeof value, &value);
    return value;
}

static void parse_counted(struct cursor body, size_t size, struct sample *sample)
{
    sample->kind = size == FAULT_BYTES ? SAMPLE_FAULT : SAMPLE_SERVED;
    if (size == TICK_BYTES)
        sample->kind = SAMPLE_TICK;
    sample->code = size == SERVED_BYTES ? 0 : cursor_u64(&body);
    sample->pid = cursor_u32(&body);
    sample->tid = cursor_u32(&body);
    sample->ns = cursor_u64(&body);
    sample->address = cursor_u64(&body);
    cursor_take(&body, sizeof(uint64_t)); /* the ABI */
    sample->stack_pointer = cursor_u64(&body);
}

static void parse_mapping(struct cursor body, struct sample *sample)
{
    cursor_take(&body, 2 * sizeof(uint32_t)); /* the thread */
    sample->address = cursor_u64(&body);
    sample->size = cursor_u64(&body);
    sample->offset = cursor_u64(&body);
    cursor_take(&body, sizeof(uint64_t)); /* the device, which is not stat()'s under overlayfs */
    sample->inode = cursor_u64(&body);
    cursor_take(&body, 2 * sizeof(uint64_t)); /* the inode's generation, the protection and the flags */
    sample->path = string_format("%.*s", (int)cursor_left(&body), (const char *)body.at);
}

/*
 * Returns false at the end of `records`, or at a record that is cut short. A record of no interest gives a
 * sample whose pid is 0.
 */
static bool parse_next(struct cursor *records, struct sample *sample)
{
    struct perf_event_header header;
    cursor_read(records, sizeof header, &header);
    const uint8_t *bytes =
        header.size >= SERVED_BYTES ? cursor_take(records, header.size - sizeof header) : NULL;
    if (!bytes)
        return false;
    struct cursor body = cursor_over(bytes, header.size - sizeof header);
    *sample = (struct sample){0};
    if (header.type == PERF_RECORD_SAMPLE) {
        parse_counted(body, header.size, sample);
        return true;
    }
    struct cursor trailer = cursor_over(body.end - 2 * sizeof(uint64_t), 2 * sizeof(uint64_t));
    sample->pid = cursor_u32(&trailer);
    sample->tid = cursor_u32(&trailer);
    sample->ns = cursor_u64(&trailer);
    if (header.type == PERF_RECORD_MMAP2) {
        sample->kind = SAMPLE_MAPPING;
        parse_mapping(body, sample);
    } else if (header.type == PERF_RECORD_FORK || header.type == PERF_RECORD_EXIT) {
        sample->kind = header.type == PERF_RECORD_FORK ? SAMPLE_START : SAMPLE_END;
        sample->pid = cursor_u32(&body);
        sample->parent = cursor_u32(&body);
        sample->tid = cursor_u32(&body);
    } else if (header.type == PERF_RECORD_COMM && (header.misc & PERF_RECORD_MISC_COMM_EXEC)) {
        sample->kind = SAMPLE_EXEC;
    } else if (header.type == PERF_RECORD_LOST) {
        sample->kind = SAMPLE_LOSS;
    } else {
        sample->pid = 0;
    }
    return true;
}

static int compare_times(const void *a, const void *b)
{
    const struct sample *first = a;
    const struct sample *second = b;
    /* With a coarse clock, a fault and its serving may have the same time. */
    return first->ns == second->ns ? (int)first->kind - (int)second->kind : (first->ns > second->ns) * 2 - 1;
}

void samples_sort(struct samples *samples)
{
    if (samples->count)
        qsort(samples->items, samples->count, sizeof *samples->items, compare_times);
}

static void empty_logs(struct sample_rings *rings)
{
    for (size_t cpu = 0; cpu < rings->cpus.count; cpu++) {
        const struct perf_map *log = &rings->cpus.items[cpu].log;
        size_t size = log->page ? LOAD_ACQUIRE(log->page->data_head) - log->page->data_tail : 0;
        if (!size)
            continue;
        AUTO_FREE void *copy = allocate_zeroed(size, 1);
        copy_out(log, log->page->data_tail, size, copy);
        STORE_RELEASE(log->page->data_tail, log->page->data_tail + size);
        struct cursor records = cursor_over(copy, size);
        for (struct sample sample; parse_next(&records, &sample);)
            ARRAY_PUSH(rings->waiting, sample);
    }
}

void sample_rings_drain(struct sample_rings *rings, void (*take)(void *context, const struct sample *sample),
                        void *context)
{
    struct samples *waiting = &rings->waiting;
    empty_logs(rings);
    if (!waiting->count)
        return;
    /*
     * The rings are read one after another, so an earlier sample may have reached a ring just after it was
     * read. A second pass is sure to bring all that came before the first pass's latest.
     */
    uint64_t until = 0;
    for (size_t i = 0; i < waiting->count; i++)
        until = max_u64(until, waiting->items[i].ns);
    empty_logs(rings);
    samples_sort(waiting);
    size_t taken = 0;
    for (; taken < waiting->count && waiting->items[taken].ns <= until; taken++) {
        if ((int32_t)waiting->items[taken].pid > 0)
            take(context, &waiting->items[taken]);
        free(waiting->items[taken].path);
    }
    waiting->count -= taken;
    memmove(waiting->items, waiting->items + taken, waiting->count * sizeof *waiting->items);
}

uint64_t sample_rings_read_faults(const struct sample_rings *rings, uint32_t pid, struct samples *samples)
{
    AUTO_FREE void *copy = allocate_zeroed(RING_BYTES, 1);
    uint64_t whole_from = 0;
    for (size_t cpu = 0; cpu < rings->cpus.count; cpu++) {
        const struct cpu_rings *pair = &rings->cpus.items[cpu];
        uint64_t head = fault_head(pair);
        uint64_t written = pair->head_at_switch - head;
        if (!written)
            continue;
        copy_out(&pair->faults, head, RING_BYTES, copy);
        /*
         * The kernel goes on overwriting the oldest samples during the copy, and one may be half written. The
         * fence keeps the copy before the second load of `data_head`, which shows how much of it is intact.
         */
        __atomic_thread_fence(__ATOMIC_ACQUIRE);
        uint64_t intact = excess_over(RING_BYTES - FAULT_BYTES, head - fault_head(pair));
        struct cursor records = cursor_over(copy, min_u64(written, intact));
        uint64_t oldest = UINT64_MAX;
        for (struct sample sample; parse_next(&records, &sample);) {
            oldest = sample.ns;
            if (sample.pid == pid)
                ARRAY_PUSH(*samples, sample);
        }
        whole_from = max_u64(whole_from, written > intact ? oldest : 0);
    }
    return whole_from;
}

uint64_t sample_rings_count_faults(const struct sample_rings *rings)
{
    uint64_t bytes = 0;
    for (size_t cpu = 0; cpu < rings->cpus.count; cpu++)
        bytes -= fault_head(&rings->cpus.items[cpu]);
    return bytes / (FAULT_BYTES + SERVED_BYTES);
}

size_t sample_rings_count_events(const struct sample_rings *rings)
{
    return rings->cpus.count * rings->events_per_cpu;
}

size_t sample_rings_locked_bytes(void)
{
    return (size_t)live_count_cpus() * 2 * (page_bytes() + RING_BYTES);
}
