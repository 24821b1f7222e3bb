/*
 * The command writes the code itself. Each edit is whole by itself, so the process is sound wherever the
 * command dies. Were the runtime to write, it would go on after the threads had been let go.
 */
#include "attach/stop.h"

#include "attach/helper.h"
#include "attach/resume.h"
#include "attach/x86_64/machine.h"
#include "trail/clock.h"

#include <errno.h>
#include <string.h>
#include <sys/uio.h>

#define MOST_EDITS (1U << 24)
#define MOST_STOPS 64
/* Edits that are left after this many stops without progress stay undone. */
#define MOST_IDLE_STOPS 16
#define WRITING_NS (3 * NS_PER_MS)
/* The threads wait for the slowest no longer than this at first. It doubles at each failure. */
#define FIRST_PATIENCE_NS (8 * NS_PER_MS)
#define LAST_PATIENCE_NS (2 * NS_PER_S)
#define STRAGGLER_PATIENCE_NS (500 * NS_PER_MS)
#define LATE_POLL_NS (200 * NS_PER_US)
#define BETWEEN_STOPS_NS (5 * NS_PER_MS)
/* Less than the runtime waits for the edits. */
#define FRAGILE_PATIENCE_NS (7 * NS_PER_S)
#define OWN_STACK_MAX_BYTES (1024 * MB)
#define OTHER_STACK_BYTES MB
#define MOST_STACKS 4

struct stop {
    const struct target *target;
    uintptr_t request_address;
    struct attach_request *request;
    ARRAY(struct code_edit) edits; /* that are left */
    ARRAY(struct tracee) tracees;
    ARRAY(uintptr_t) places; /* at which a thread will go on */
    struct sleepers *sleepers;
    uint64_t patience_ns;
    uintptr_t main_stack_top;
    int failure; /* why the last one did not come about */
};

static bool is_held(const struct stop *stop, pid_t tid)
{
    for (size_t i = 0; i < stop->tracees.count; i++)
        if (stop->tracees.items[i].tid == tid)
            return true;
    return false;
}

/* False if it has not stopped by then. */
static bool await_and_resume(const struct stop *stop, struct tracee *tracee, uint64_t deadline_ns)
{
    while (tracee->state == TRACEE_RUNNING && tracee_await(tracee, deadline_ns)) {
        resume_call(tracee, stop->request->continuation_code, &(struct call_plan){0});
        /* It takes its signal, and stops again before its first instruction. The session's end would drop it.
         */
        if (tracee->state == TRACEE_SIGNALLED) {
            tracee_interrupt(tracee, NULL);
            tracee_resume(tracee, false);
        }
    }
    return tracee->state != TRACEE_RUNNING;
}

/* To give up on a thread that is only a little late would expose the others' calls: see stop_once(). */
static bool await_straggler(const struct stop *stop, struct tracee *tracee, uint64_t deadline_ns)
{
    if (!sleepers_mind_waking(stop->sleepers, tracee->tid))
        return false;
    for (uint64_t now; (now = clock_ns(CLOCK_MONOTONIC)) < deadline_ns + STRAGGLER_PATIENCE_NS &&
                       tracee_is_worth_waiting_for(tracee, deadline_ns);)
        if (await_and_resume(stop, tracee, now + FIRST_PATIENCE_NS))
            return true;
    return false;
}

/* A thread that is running may start another, so this goes on until a look finds none that is new. */
static int stop_all(struct stop *stop)
{
    uint64_t deadline = 0;
    for (size_t known = 0;; known = stop->tracees.count) {
        struct thread_ids ids = target_threads(stop->target);
        /* They are seized last, so that no thread that we do not hold is woken. */
        if (!known)
            target_put_addressees_last(stop->target, ids);
        int failure = 0;
        for (size_t i = 0; i < ids.count && !failure; i++) {
            struct tracee tracee;
            int result =
                is_held(stop, ids.items[i]) ? -ESRCH : tracee_seize(&tracee, stop->target, ids.items[i]);
            if (result == 0)
                ARRAY_PUSH(stop->tracees, tracee);
            failure = result == -ESRCH ? 0 : result;
        }
        free(ids.items);
        if (failure || known == stop->tracees.count)
            return failure;
        deadline = deadline ? deadline : clock_ns(CLOCK_MONOTONIC) + stop->patience_ns;
        for (size_t i = known; i < stop->tracees.count; i++)
            tracee_interrupt(&stop->tracees.items[i], stop->sleepers);
        for (size_t i = known; i < stop->tracees.count; i++)
            if (!await_and_resume(stop, &stop->tracees.items[i], deadline) &&
                !await_straggler(stop, &stop->tracees.items[i], deadline))
                failure = -ETIMEDOUT;
        if (failure)
            return failure;
    }
}

/* Signal frames are known by their shape. One that is stale only puts an edit off. */
static void scan_stack(struct stop *stop, const struct tracee *tracee, uintptr_t bottom, unsigned stacks_left)
{
    uintptr_t top = bottom + OTHER_STACK_BYTES;
    if (machine_thread_pointer(&tracee->registers) - bottom < OWN_STACK_MAX_BYTES)
        top = machine_thread_pointer(&tracee->registers);
    else if (stop->main_stack_top - bottom < OWN_STACK_MAX_BYTES)
        top = stop->main_stack_top;
    uint64_t words[4 * PAGE_BYTES / sizeof(uint64_t)];
    for (uintptr_t at = bottom & ~(sizeof *words - 1); at < top;
         at += sizeof words - SIGNAL_FRAME_WORDS * sizeof *words) {
        ssize_t size = process_vm_readv(tracee->tid, &(struct iovec){words, sizeof words}, 1,
                                        &(struct iovec){(void *)at, min_u64(sizeof words, top - at)}, 1, 0);
        for (size_t i = 0; size > 0 && i + SIGNAL_FRAME_WORDS <= (size_t)size / sizeof *words; i++) {
            uintptr_t place;
            uintptr_t interrupted;
            if (!machine_read_frame(words + i, at + i * sizeof *words, &place, &interrupted))
                continue;
            ARRAY_PUSH(stop->places, place);
            if (stacks_left &&
                (interrupted < bottom || interrupted > at + i * sizeof *words + VECTOR_STATE_MAX_BYTES))
                scan_stack(stop, tracee, interrupted, stacks_left - 1);
        }
        if (size != sizeof words)
            return;
    }
}

static void find_places(struct stop *stop)
{
    struct attach_request *request = stop->request;
    size_t in_runtime = 0;
    stop->places.count = 0;
    for (const struct tracee *tracee = stop->tracees.items;
         tracee < stop->tracees.items + stop->tracees.count; tracee++) {
        if (tracee->state == TRACEE_GONE)
            continue;
        ARRAY_PUSH(stop->places, machine_place(&tracee->registers));
        scan_stack(stop, tracee, machine_stack_pointer(&tracee->registers), MOST_STACKS);
    }
    for (size_t i = 0; i < stop->places.count; i++)
        in_runtime +=
            stop->places.items[i] >= request->runtime_start && stop->places.items[i] < request->runtime_end;
    /* The one is the thread that waits for this. */
    request->runtime_is_idle |= in_runtime <= 1;
}

static bool is_in_the_way(const struct stop *stop, const struct code_edit *edit)
{
    for (size_t i = 0; i < stop->places.count; i++)
        if (stop->places.items[i] > edit->address && stop->places.items[i] < edit->address + edit->guarded)
            return true;
    return false;
}

static uintptr_t page_of(uintptr_t address)
{
    return address & ~(PAGE_BYTES - 1);
}

/* One write makes all edits of a page. It may run on into the next, for a jump that is being removed. */
static void write_edits(struct stop *stop)
{
    uint64_t deadline = clock_ns(CLOCK_MONOTONIC) + WRITING_NS;
    struct code_edit *const end = stop->edits.items + stop->edits.count;
    struct code_edit *kept = stop->edits.items;
    for (struct code_edit *edit = stop->edits.items, *next; edit < end; edit = next) {
        for (next = edit + 1; next < end && page_of(next->address) == page_of(edit->address) &&
                              next->address > next[-1].address;)
            next++;
        uint8_t bytes[PAGE_BYTES + EDIT_BYTES];
        uintptr_t start = edit->address;
        size_t size = next[-1].address + EDIT_BYTES - start;
        bool is_read = clock_ns(CLOCK_MONOTONIC) < deadline && target_read(stop->target, start, size, bytes);
        for (; edit < next; edit++) {
            if (!is_read || is_in_the_way(stop, edit))
                *kept++ = *edit;
            else if (memcmp(bytes + (edit->address - start), edit->before, EDIT_BYTES) == 0)
                memcpy(bytes + (edit->address - start), edit->after, EDIT_BYTES);
        }
        if (is_read)
            target_write(stop->target, start, bytes, size);
    }
    stop->edits.count = (size_t)(kept - stop->edits.items);
}

/* The stop itself has used up some of each timeout. */
static void update_timeouts(struct stop *stop)
{
    for (size_t i = 0; i < stop->tracees.count; i++)
        if (stop->tracees.items[i].has_timeout && stop->tracees.items[i].state == TRACEE_STOPPED)
            resume_call(&stop->tracees.items[i], stop->request->continuation_code, &(struct call_plan){0});
}

/* An interrupt cannot be taken back, so a late thread still needs its call resumed. None waits for another.
 */
static void release_one_by_one(struct stop *stop)
{
    uint64_t start = clock_ns(CLOCK_MONOTONIC);
    for (bool is_left = true; is_left;) {
        is_left = false;
        for (size_t i = stop->tracees.count; i-- > 0;) {
            struct tracee *tracee = &stop->tracees.items[i];
            if (!tracee->is_interrupted)
                tracee_interrupt(tracee, stop->sleepers);
            is_left |= !await_and_resume(stop, tracee, 0) && tracee_is_worth_waiting_for(tracee, start);
            tracee_release(tracee);
        }
        if (is_left)
            nanosleep(&(struct timespec){.tv_nsec = LATE_POLL_NS}, NULL);
    }
}

static void *stop_once(void *context)
{
    struct stop *stop = context;
    stop->tracees.count = 0;
    stop->failure = stop_all(stop);
    uint32_t step = ATTACH_STARTING;
    if (!stop->failure &&
        target_read(stop->target, stop->request_address + offsetof(struct attach_request, step), sizeof step,
                    &step) &&
        step == ATTACH_EDITS_READY) {
        find_places(stop);
        write_edits(stop);
    } else if (!stop->failure) {
        stop->failure = -ESRCH;
    }
    update_timeouts(stop);
    /*
     * The end of this thread releases them all at one instant. While some are held and others are not, a
     * signal that the program ignores can end the call of one that is not.
     */
    if (stop->failure)
        release_one_by_one(stop);
    return NULL;
}

/* Gives the process its own copy of each page now, rather than during a stop. A death could tear a jump that
 * spans two. */
static bool fetch_edits(struct stop *stop)
{
    size_t count = stop->request->edit_count;
    if (count > MOST_EDITS)
        return false;
    ARRAY_RESERVE(stop->edits, count + 1);
    if (!target_read(stop->target, stop->request->edits, count * sizeof *stop->edits.items,
                     stop->edits.items))
        return false;
    uintptr_t page = 0;
    for (size_t i = 0; i < count; i++) {
        struct code_edit edit = stop->edits.items[i];
        if (edit.guarded && page_of(edit.address + EDIT_BYTES - 1) != page_of(edit.address))
            continue;
        if (page_of(edit.address) != page)
            target_write(stop->target, edit.address, edit.before, 1);
        page = page_of(edit.address);
        stop->edits.items[stop->edits.count++] = edit;
    }
    return true;
}

int stop_and_edit(const struct target *target, struct sleepers *sleepers, uintptr_t address,
                  struct attach_request *request, struct error *error)
{
    struct stop stop = {target,
                        address,
                        request,
                        .sleepers = sleepers,
                        .patience_ns = FIRST_PATIENCE_NS,
                        .main_stack_top = request->main_stack_top,
                        .failure = -EFAULT};
    bool has_stopped = false;
    bool goes_on = fetch_edits(&stop);
    uint64_t deadline = clock_ns(CLOCK_MONOTONIC) + FRAGILE_PATIENCE_NS;
    for (unsigned stops = 0, idle = 0; goes_on && sleepers_await(sleepers, target, deadline); stops++) {
        size_t before = stop.edits.count;
        int result = tracee_session(target, stop_once, &stop);
        stop.failure = result < 0 ? result : stop.failure;
        has_stopped |= !stop.failure;
        idle = stop.edits.count == before ? idle + 1 : 0;
        stop.patience_ns *= stop.failure == -ETIMEDOUT && idle > 2 ? 2 : 1;
        goes_on = (stop.edits.count || !has_stopped) && stops < MOST_STOPS && idle < MOST_IDLE_STOPS &&
                  stop.failure != -ESRCH && stop.patience_ns <= LAST_PATIENCE_NS &&
                  !interruption_is_pending();
        if (goes_on)
            nanosleep(&(struct timespec){.tv_nsec = BETWEEN_STOPS_NS}, NULL);
    }
    free(stop.edits.items);
    free(stop.tracees.items);
    free(stop.places.items);
    if (has_stopped)
        return 0;
    if (sleepers->fragile)
        return sleepers_refusal(sleepers, target, error);
    if (stop.failure == -ETIMEDOUT)
        return FAIL(error, EBUSY,
                    "a thread of %s does not stop, as in a wait for a disk or for a vfork child; try again",
                    target->name);
    return target_refusal(target, -stop.failure, error);
}
