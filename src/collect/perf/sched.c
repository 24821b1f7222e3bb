/*
 * Each followed thread has an inherited perf event on each CPU, and all the events of a CPU write to one
 * ring. A record is about one thread only, so a context switch is seen as two records: one for the thread
 * that stops, and one for the thread that starts.
 */
#include "collect/perf/sched.h"

#include "base/io.h"
#include "base/pages.h"
#include "collect/perf/faults.h"

#include <errno.h>
#include <linux/perf_event.h>
#include <poll.h>
#include <sched.h>
#include <stdio.h>
#include <string.h>
#include <sys/ioctl.h>
#include <sys/mman.h>
#include <sys/syscall.h>

/* This is what a user may lock for each CPU by default. A second recording falls back to smaller rings. */
#define RING_MAX_BYTES (512 * KB)
#define RECORD_MAX_BYTES (PATH_MAX + 256)

struct perf_ring {
    int fd; /* -1 for a CPU that is offline */
    struct perf_event_mmap_page *page;
    size_t bytes;
    bool was_full; /* and one lost record has been counted for that */
};

struct perf_input {
    struct pipeline *pipeline;
    struct clock_plan clock;
    struct clock_point first_point;
    uint64_t namespace_ns;
    ARRAY(struct perf_ring) rings;
    ARRAY(struct pollfd) thread_events;
    struct collected_event events[BUILTIN_COUNT];
    int failure;
    bool has_followed;
    bool samples_faults;
};

/* Every record but a sample ends with this, once drain_ring() has cut off any id of its event. */
struct sample_id {
    uint32_t pid;
    uint32_t tid;
    uint64_t ns;
};

struct task_record {
    struct perf_event_header header;
    uint32_t pid;
    uint32_t parent_pid;
    uint32_t tid;
    uint32_t parent_tid;
};

/* A `tid` of 0 opens an event on the collector itself, which records nothing and only owns the CPU's ring. */
static int open_event(const struct perf_input *perf, uint32_t tid, size_t cpu)
{
    struct perf_event_attr attributes = {
        .type = PERF_TYPE_SOFTWARE,
        .size = sizeof attributes,
        .config = PERF_COUNT_SW_DUMMY,
        .sample_type = PERF_SAMPLE_TID | PERF_SAMPLE_TIME,
        .sample_id_all = true,
        .exclude_kernel = true,
        .exclude_hv = true,
        .use_clockid = true,
        .clockid = perf->clock.posix_clock,
        /*
         * By default, perf would raise an interrupt at each half of the ring, to wake a reader that is not
         * waiting.
         */
        .watermark = true,
        .wakeup_watermark = RING_MAX_BYTES,
    };
    if (tid && perf->samples_faults)
        faults_ask(&attributes);
    attributes.inherit = attributes.context_switch = attributes.task = attributes.comm =
        attributes.comm_exec = attributes.mmap = tid != 0;
    int fd = (int)syscall(SYS_perf_event_open, &attributes, tid, (int)cpu, -1, PERF_FLAG_FD_CLOEXEC);
    return fd < 0 ? -errno : fd;
}

static int refuse(int code, struct error *error)
{
    char level[16];
    if (read_short_file("/proc/sys/kernel/perf_event_paranoid", sizeof level, level) < 0)
        return FAIL(error, code, "sched events are left out: they need a kernel with CONFIG_PERF_EVENTS");
    const char *advice =
        "allow that call in the container's or service's seccomp profile, or add CAP_PERFMON";
    if (code != EACCES && code != EPERM && code != ENOSYS)
        advice = "raise the limit on open files (ulimit -Hn)";
    else if (strtol(level, NULL, 10) > 2)
        advice = "'sysctl kernel.perf_event_paranoid=2' allows it";
    return FAIL(
        error, code,
        "sched events are left out: perf_event_open failed (%s), and kernel.perf_event_paranoid is %s; %s",
        strerror(code), level, advice);
}

int perf_check(struct error *error)
{
    AUTO_CLOSE int fd =
        open_event(&(struct perf_input){.clock.posix_clock = CLOCK_MONOTONIC}, 0, (size_t)sched_getcpu());
    return fd < 0 ? refuse(-fd, error) : 0;
}

static int map_ring(struct perf_ring *ring)
{
    for (ring->bytes = RING_MAX_BYTES; ring->bytes >= page_bytes(); ring->bytes /= 2) {
        void *pages = mmap(NULL, page_bytes() + ring->bytes, PROT_READ | PROT_WRITE, MAP_SHARED, ring->fd, 0);
        if (pages != MAP_FAILED) {
            ring->page = pages;
            return 0;
        }
    }
    return -ENOMEM;
}

/* How far a time namespace has moved the clock. perf's times are not moved. */
static uint64_t namespace_offset_ns(const struct steady_clock *steady, clockid_t clock)
{
    if (clock == CLOCK_TAI)
        return 0;
    return clock == CLOCK_BOOTTIME ? steady->boot_shift : steady->mono_shift;
}

static bool wants_faults(const struct pipeline *pipeline)
{
    return settings_want_builtins(&pipeline->writer.instance->settings, BUILTIN_PAGE_FAULT,
                                  BUILTIN_PAGE_FAULT);
}

bool perf_input_is_outdated(const struct perf_input *perf)
{
    return perf->samples_faults != wants_faults(perf->pipeline);
}

struct perf_input *perf_input_create(struct pipeline *pipeline, struct error *error)
{
    const struct buffer_place *place = &pipeline->writer.instance->buffer.place;
    struct perf_input *perf = allocate_zeroed(1, sizeof *perf);
    perf->pipeline = pipeline;
    perf->samples_faults = wants_faults(pipeline);
    perf->clock = place->clock;
    perf->first_point = place->created;
    perf->namespace_ns =
        namespace_offset_ns(&pipeline->writer.instance->live->clock, perf->clock.posix_clock);
    int result = 0;
    for (size_t cpu = 0; cpu < place->shape.cpus && result == 0; cpu++) {
        struct perf_ring ring = {.fd = open_event(perf, 0, cpu)};
        if (ring.fd < 0 && ring.fd != -ENODEV)
            result = refuse(-ring.fd, error);
        else if (ring.fd >= 0 && map_ring(&ring) < 0)
            result = FAIL(error, ENOMEM,
                          "sched events are left out: perf may lock no more memory; raise "
                          "kernel.perf_event_mlock_kb, or ulimit -l");
        ARRAY_PUSH(perf->rings, ring);
    }
    if (result == 0)
        return perf;
    perf_input_destroy(perf);
    errno = -result;
    return NULL;
}

void perf_input_destroy(struct perf_input *perf)
{
    pipeline_discard(perf->pipeline, perf);
    for (size_t i = 0; i < perf->pipeline->tasks.items.count; i++) {
        perf->pipeline->tasks.items.items[i]->is_in_perf = false;
        perf->pipeline->tasks.items.items[i]->last_switch = 0;
    }
    for (size_t i = 0; i < perf->thread_events.count; i++)
        close(perf->thread_events.items[i].fd);
    for (size_t cpu = 0; cpu < perf->rings.count; cpu++) {
        const struct perf_ring *ring = &perf->rings.items[cpu];
        if (ring->page)
            munmap(ring->page, page_bytes() + ring->bytes);
        close_pointed_to(&ring->fd);
    }
    for (size_t i = 0; i < BUILTIN_COUNT; i++)
        collected_event_deinit(&perf->events[i]);
    free(perf->thread_events.items);
    free(perf->rings.items);
    free(perf);
}

void perf_input_apply(struct perf_input *perf)
{
    AUTO_FREE struct format_buffer *buffer = allocate_zeroed(1, sizeof *buffer);
    for (enum builtin_event event = BUILTIN_SWITCH; event <= BUILTIN_PAGE_FAULT; event++) {
        struct event_format format = builtin_format(event, buffer);
        collected_event_deinit(&perf->events[event]);
        collected_event_init(&perf->events[event], perf->pipeline->writer.instance, &format);
    }
    struct collected_event *switches = &perf->events[BUILTIN_SWITCH];
    switches->plan.is_enabled |=
        switches->id && settings_omit_sleep(&perf->pipeline->writer.instance->settings);
}

static void follow_thread(void *context, struct known_task *task)
{
    struct perf_input *perf = context;
    if (task->is_in_perf && !task->has_exited)
        return;
    task->is_in_perf = perf->has_followed = true;
    task->has_exited = false;
    for (size_t cpu = 0; cpu < perf->rings.count; cpu++) {
        int fd = perf->rings.items[cpu].page ? open_event(perf, task->tid, cpu) : -ESRCH;
        if (fd >= 0 && ioctl(fd, PERF_EVENT_IOC_SET_OUTPUT, perf->rings.items[cpu].fd) < 0)
            perf->failure = errno;
        if (fd >= 0)
            ARRAY_PUSH(perf->thread_events, (struct pollfd){.fd = fd});
        else if (fd != -ESRCH)
            perf->failure = -fd;
    }
}

int perf_input_follow(struct perf_input *perf, uint32_t pid, struct error *error)
{
    enum {
        MAX_PASSES = 4
    };
    perf->failure = 0;
    perf->has_followed = true;
    /*
     * A thread that starts during a pass has either inherited the events, as its fork record will show, or is
     * found by the next pass.
     */
    for (int pass = 0; pass < MAX_PASSES && perf->has_followed; pass++) {
        perf_input_drain(perf);
        perf->has_followed = false;
        tasks_visit_threads(&perf->pipeline->tasks, pid, follow_thread, perf);
    }
    tasks_get(&perf->pipeline->tasks, pid)->is_in_perf = true;
    if (perf->samples_faults)
        faults_find_runtime(tasks_get(&perf->pipeline->tasks, pid));
    if (perf->failure == EACCES || perf->failure == EPERM)
        return FAIL(
            error, EPERM,
            "process %u has no sched events: it runs as another user, or is not dumpable; add CAP_PERFMON",
            pid);
    return perf->failure ? refuse(perf->failure, error) : 0;
}

void perf_input_prune(struct perf_input *perf)
{
    struct pollfd *thread_events = perf->thread_events.items;
    if (poll(thread_events, perf->thread_events.count, 0) <= 0)
        return;
    for (size_t i = perf->thread_events.count; i-- > 0;) {
        if (thread_events[i].revents & POLLHUP) {
            close(thread_events[i].fd);
            thread_events[i] = thread_events[--perf->thread_events.count];
        }
    }
}

static struct sample_id sample_id_of(const void *record)
{
    struct sample_id id;
    return *(struct sample_id *)memcpy(
        &id, (const char *)record + ((const struct perf_event_header *)record)->size - sizeof id, sizeof id);
}

static void fire(struct perf_input *perf, enum builtin_event event, struct known_task *task,
                 const struct queued_record *queued, struct event_record record)
{
    struct origin origin = task_origin(task, queued->time, queued->cpu);
    /* As in perf stat, a switch counts once, so only the record of the thread that stops is counted. */
    bool counts =
        event != BUILTIN_SWITCH || ((const struct switch_record *)record.bytes)->state != SCHED_UNKNOWN;
    /* The runtime's control thread is no part of the program. */
    if (task->tid == task->pid || strcmp(task->name, CONTROL_THREAD_NAME) != 0)
        pipeline_fire(perf->pipeline, &perf->events[event], task, &origin, record, counts);
}

static void take_switch(struct perf_input *perf, struct known_task *task, const struct queued_record *queued)
{
    static const struct sched_task unknown = {"<...>", SCHED_UNKNOWN, SCHED_UNKNOWN};
    uint16_t flags = ((const struct perf_event_header *)queued->bytes)->misc;
    bool is_out = flags & PERF_RECORD_MISC_SWITCH_OUT;
    /*
     * A thread that started just as it was being followed has two perf events, and so reports each switch
     * twice.
     */
    uint32_t this_switch = queued->cpu << 2 | (is_out ? 2 : 1);
    if (task->last_switch == this_switch)
        return;
    task->last_switch = this_switch;
    struct switch_record record = {.previous = unknown, .state = SCHED_UNKNOWN, .next = unknown};
    *(is_out ? &record.previous : &record.next) = task_for_record(task);
    if (is_out)
        record.state = flags & PERF_RECORD_MISC_SWITCH_OUT_PREEMPT ? STATE_PREEMPTED : STATE_SLEEPING;
    fire(perf, BUILTIN_SWITCH, task, queued, (struct event_record){record.common, sizeof record});
}

/* If `parent` is starting a control thread just now, this waits a moment to learn that thread's id. */
static bool is_control_thread(const struct perf_input *perf, uint32_t parent, uint32_t child)
{
    enum {
        MAX_NAPS = 100
    };
    const struct control_starts *starts =
        &perf->pipeline->writer.instance->live->trail.header->control_starts;
    for (int naps = 0; control_starts_have(starts, (struct control_start){parent, 0}); naps++) {
        if (naps == MAX_NAPS)
            return true;
        nanosleep(&(struct timespec){.tv_nsec = 200 * NS_PER_US}, NULL);
    }
    return control_starts_have(starts, (struct control_start){parent, child});
}

static void take_fork(struct perf_input *perf, struct known_task *parent, const struct queued_record *queued)
{
    const struct task_record *fork = queued->bytes;
    struct known_task *child = tasks_get(&perf->pipeline->tasks, fork->tid);
    child->pid = fork->pid;
    child->priority = parent->priority;
    child->uid = parent->uid;
    child->has_exited = false;
    child->last_switch = 0;
    faults_inherit(child, tasks_get(&perf->pipeline->tasks, fork->parent_pid));
    struct fork_record record = {.parent = (int32_t)parent->tid, .child = (int32_t)child->tid};
    memcpy(child->name, parent->name, sizeof child->name);
    memcpy(record.parent_name, parent->name, sizeof parent->name);
    memcpy(record.child_name, parent->name, sizeof parent->name);
    if (child->pid == parent->pid && is_control_thread(perf, parent->tid, child->tid)) {
        strcpy(child->name, CONTROL_THREAD_NAME);
        return;
    }
    /* A joined process adds itself to the pid lists too, but perhaps only after its first switch. */
    struct pid_lists lists = live_instance_pid_lists(perf->pipeline->writer.instance);
    pid_lists_add(lists, pid_lists_following(lists.settings) & pid_lists_holding(lists, parent->tid),
                  child->tid, true);
    fire(perf, BUILTIN_FORK, parent, queued, (struct event_record){record.common, sizeof record});
}

/*
 * The first file that is mapped as code after an exec is the program. Only an executable stack can come
 * before it.
 */
static void take_mapping(struct perf_input *perf, struct known_task *task, const struct queued_record *queued)
{
    enum {
        PATH_OFFSET = 40
    };
    if (queued->size <= PATH_OFFSET)
        return;
    const char *path = (const char *)queued->bytes + PATH_OFFSET;
    const uint64_t *words = queued->bytes;
    faults_note_code(tasks_get(&perf->pipeline->tasks, sample_id_of(words).pid), words[2], words[3], path);
    if (!task->is_in_exec || strcmp(path, "//anon") == 0 || strcmp(path, "[stack]") == 0)
        return;
    task->is_in_exec = false;
    struct exec_record record = {.pid = (int32_t)task->pid, .old_tid = (int32_t)task->tid};
    size_t length = strnlen(path, sizeof record.path - 1);
    memcpy(record.path, path, length);
    record.path_location = (uint32_t)((length + 1) << 16 | offsetof(struct exec_record, path));
    fire(perf, BUILTIN_EXEC, task, queued,
         (struct event_record){record.common, offsetof(struct exec_record, path) + length + 1});
}

static void take_name(struct perf_input *perf, const struct queued_record *queued)
{
    const struct {
        struct perf_event_header header;
        uint32_t pid;
        uint32_t tid;
        char name[];
    } *record = queued->bytes;
    struct known_task *task = tasks_get(&perf->pipeline->tasks, record->tid);
    memcpy(memset(task->name, 0, sizeof task->name), record->name,
           strnlen(record->name, sizeof task->name - 1));
    if (record->header.misc & PERF_RECORD_MISC_COMM_EXEC) {
        task->is_in_exec = true;
        task->runtime_bytes = 0;
        task->is_launching = false;
        task->has_exited = false;
    }
}

static void take_fault(void *input, const struct queued_record *queued)
{
    struct perf_input *perf = input;
    const struct fault_sample *sample = queued->bytes;
    if ((int32_t)sample->tid <= 0 || (int32_t)sample->pid <= 0)
        return;
    struct known_task *task = tasks_refresh(&perf->pipeline->tasks, sample->tid);
    struct page_fault_record record = {.address = sample->address, .instruction = sample->instruction};
    if (faults_admit(task, tasks_get(&perf->pipeline->tasks, sample->pid), sample, queued->cpu))
        fire(perf, BUILTIN_PAGE_FAULT, task, queued, (struct event_record){record.common, sizeof record});
}

static void take(void *input, const struct queued_record *queued)
{
    struct perf_input *perf = input;
    uint32_t type = ((const struct perf_event_header *)queued->bytes)->type;
    uint32_t tid = type == PERF_RECORD_EXIT ? ((const struct task_record *)queued->bytes)->tid
                                            : sample_id_of(queued->bytes).tid;
    if ((int32_t)tid <= 0)
        return;
    struct known_task *task = tasks_refresh(&perf->pipeline->tasks, tid);
    if (type == PERF_RECORD_SWITCH) {
        take_switch(perf, task, queued);
    } else if (type == PERF_RECORD_FORK) {
        take_fork(perf, task, queued);
    } else if (type == PERF_RECORD_COMM) {
        take_name(perf, queued);
    } else if (type == PERF_RECORD_MMAP) {
        take_mapping(perf, task, queued);
    } else if (type == PERF_RECORD_EXIT && !task->has_exited) {
        struct exit_record record = {.task = task_for_record(task)};
        fire(perf, BUILTIN_EXIT, task, queued, (struct event_record){record.common, sizeof record});
        task->has_exited = true;
    }
}

/* Converts perf's time to ticks. It counts back from `now`, so that an error in the rate hardly matters. */
static uint64_t ticks_at(const struct perf_input *perf, struct clock_point now, uint64_t ns)
{
    ns += perf->namespace_ns;
    return perf->clock.source == TICKS_CPU
               ? clock_ticks_at(now, tick_rate_between(perf->first_point, now), ns)
               : ns;
}

static void drain_ring(struct perf_input *perf, uint32_t cpu, struct clock_point now)
{
    struct perf_ring *ring = &perf->rings.items[cpu];
    const uint8_t *data = (const uint8_t *)ring->page + page_bytes();
    uint64_t head = LOAD_ACQUIRE(ring->page->data_head);
    union {
        struct perf_event_header header;
        struct task_record task;
        struct fault_sample fault;
        uint64_t words[RECORD_MAX_BYTES / sizeof(uint64_t)];
    } record;
    size_t size;
    for (uint64_t tail = ring->page->data_tail; tail < head; tail += max_u64(size, sizeof record.header)) {
        size_t at = tail % ring->bytes;
        memcpy(&record.header, data + at, sizeof record.header);
        size = record.header.size;
        if (size > sizeof record || size < sizeof record.header + sizeof(struct sample_id))
            continue;
        size_t before_end = min_u64(size, ring->bytes - at);
        memcpy(mempcpy(&record, data + at, before_end), data, size - before_end);

        bool is_fault = record.header.type == PERF_RECORD_SAMPLE;
        if (perf->samples_faults && !is_fault)
            record.header.size -= sizeof record.fault.event;

        if (record.header.type == PERF_RECORD_LOST) {
            pipeline_note_loss(perf->pipeline, excess_over(record.words[2], ring->was_full));
            ring->was_full = false;
        } else {
            pipeline_add(
                perf->pipeline,
                (struct queued_record){
                    .time = ticks_at(perf, now, is_fault ? record.fault.ns : sample_id_of(&record).ns),
                    .handle = is_fault ? take_fault : take,
                    .input = perf,
                    .cpu = cpu,
                    .size = (uint32_t)size,
                    .bytes = &record});
        }
        /*
         * The child has inherited its events. That is noted before the record is delivered, so that the child
         * is not followed a second time.
         */
        if (record.header.type == PERF_RECORD_FORK) {
            struct known_task *child = tasks_get(&perf->pipeline->tasks, record.task.tid);
            child->is_in_perf = true;
            child->has_exited = false;
        }
    }
    /*
     * The kernel reports a loss only with that CPU's next record, which may never come, so a full ring counts
     * as one loss now. The kernel never fills a ring's last byte.
     */
    size_t usual_bytes =
        perf->samples_faults ? sizeof record.fault : sizeof record.header + sizeof(struct sample_id);
    if (!ring->was_full && head - ring->page->data_tail + usual_bytes >= ring->bytes) {
        pipeline_note_loss(perf->pipeline, 1);
        ring->was_full = true;
    }
    STORE_RELEASE(ring->page->data_tail, head);
}

void perf_input_drain(struct perf_input *perf)
{
    struct clock_point now = live_clock_point(perf->pipeline->writer.instance->live, perf->clock);
    for (uint32_t cpu = 0; cpu < perf->rings.count; cpu++)
        if (perf->rings.items[cpu].page)
            drain_ring(perf, cpu, now);
}
