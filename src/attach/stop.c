/*
 * The helper writes the edits itself. Each edit is complete on its own, so the process is sound at whatever
 * point the helper dies. If the runtime wrote them, it would go on writing after the helper's death had
 * released the other threads.
 */
#include "attach/stop.h"

#include "arch/ptrace.h"
#include "attach/helper.h"
#include "attach/hold.h"
#include "attach/resume.h"
#include "base/pages.h"
#include "clock/clock.h"

#include <errno.h>
#include <string.h>
#include <sys/uio.h>

#define MAX_EDITS (1U << 24)
#define MAX_STOPS 64
/* After this many stops without progress, the remaining edits are given up. */
#define MAX_IDLE_STOPS 16
#define WRITING_NS (3 * NS_PER_MS)
/*
 * How long the stopped threads are kept waiting for a thread in an uninterruptible wait. It doubles from the
 * first value up to the last, as stops keep failing.
 */
#define FIRST_TIMEOUT_NS (100 * NS_PER_MS)
#define LAST_TIMEOUT_NS (2 * NS_PER_S)
#define BETWEEN_STOPS_NS (5 * NS_PER_MS)
/* This must be shorter than the time for which the runtime waits for the edits. */
#define STOPPABLE_TIMEOUT_NS (7 * NS_PER_S)
#define OWN_STACK_MAX_BYTES (1024 * MB)
#define OTHER_STACK_BYTES MB
#define MAX_STACKS 4

struct stop {
    const struct target *target;
    uintptr_t request_address;
    struct attach_request *request;
    ARRAY(struct code_edit) edits; /* those that have not been made yet */
    struct hold hold;
    ARRAY(uintptr_t) resume_addresses; /* where the threads will go on, now or after a signal handler */
    uint64_t timeout_ns;
    uintptr_t main_stack_top;
    int failure; /* why the last stop failed, or 0 */
};

/*
 * Adds the address that each signal frame on the stack will return to. The frames are recognised by their
 * contents, so a stale one may be found too, but that only postpones an edit.
 */
static void scan_stack(struct stop *stop, const struct tracee *tracee, uintptr_t bottom, unsigned stacks_left)
{
    uintptr_t top = bottom + OTHER_STACK_BYTES;
    if (machine_thread_pointer(&tracee->registers) - bottom < OWN_STACK_MAX_BYTES)
        top = machine_thread_pointer(&tracee->registers);
    else if (stop->main_stack_top - bottom < OWN_STACK_MAX_BYTES)
        top = stop->main_stack_top;
    uint64_t words[16 * KB / sizeof(uint64_t)];
    for (uintptr_t at = bottom & ~(sizeof *words - 1); at < top;
         at += sizeof words - SIGNAL_FRAME_WORDS * sizeof *words) {
        ssize_t size = process_vm_readv(tracee->tid, &(struct iovec){words, sizeof words}, 1,
                                        &(struct iovec){(void *)at, min_u64(sizeof words, top - at)}, 1, 0);
        for (size_t i = 0; size > 0 && i + SIGNAL_FRAME_WORDS <= (size_t)size / sizeof *words; i++) {
            uintptr_t address;
            uintptr_t interrupted;
            if (!machine_read_frame(words + i, at + i * sizeof *words, &address, &interrupted))
                continue;
            ARRAY_PUSH(stop->resume_addresses, address);
            if (stacks_left &&
                (interrupted < bottom || interrupted > at + i * sizeof *words + VECTOR_STATE_MAX_BYTES))
                scan_stack(stop, tracee, interrupted, stacks_left - 1);
        }
        if (size != sizeof words)
            return;
    }
}

static void find_resume_addresses(struct stop *stop)
{
    struct attach_request *request = stop->request;
    size_t in_runtime = 0;
    stop->resume_addresses.count = 0;
    for (size_t i = 0; i < stop->hold.tracees.count; i++) {
        const struct tracee *tracee = &stop->hold.tracees.items[i];
        if (tracee->state == TRACEE_GONE)
            continue;
        ARRAY_PUSH(stop->resume_addresses, machine_program_counter(&tracee->registers));
        scan_stack(stop, tracee, machine_stack_pointer(&tracee->registers), MAX_STACKS);
    }
    for (size_t i = 0; i < stop->resume_addresses.count; i++)
        in_runtime += stop->resume_addresses.items[i] >= request->runtime_start &&
                      stop->resume_addresses.items[i] < request->runtime_end;
    /* One thread is always in the runtime: the one that is waiting for these edits. */
    request->runtime_is_idle |= in_runtime <= 1;
}

static bool is_in_the_way(const struct stop *stop, const struct code_edit *edit)
{
    for (size_t i = 0; i < stop->resume_addresses.count; i++)
        if (stop->resume_addresses.items[i] > edit->address &&
            stop->resume_addresses.items[i] < edit->address + edit->guarded)
            return true;
    return false;
}

/*
 * One write makes all the edits of a page. It extends into the next page only to remove a jump that spans
 * both.
 */
static void write_edits(struct stop *stop)
{
    uint64_t deadline = clock_ns(CLOCK_MONOTONIC) + WRITING_NS;
    struct code_edit *const end = stop->edits.items + stop->edits.count;
    struct code_edit *kept = stop->edits.items;
    for (struct code_edit *edit = stop->edits.items, *next; edit < end; edit = next) {
        for (next = edit + 1; next < end && page_start(next->address) == page_start(edit->address) &&
                              next->address > next[-1].address;)
            next++;
        uint8_t bytes[PORT_PAGE_MAX_BYTES + JUMP_BYTES];
        uintptr_t start = edit->address;
        size_t size = next[-1].address + JUMP_BYTES - start;
        bool is_read =
            clock_ns(CLOCK_MONOTONIC) < deadline && target_read(stop->target, start, size, bytes) == 0;
        for (; edit < next; edit++) {
            if (!is_read || is_in_the_way(stop, edit))
                *kept++ = *edit;
            else if (memcmp(bytes + (edit->address - start), edit->before, JUMP_BYTES) == 0)
                memcpy(bytes + (edit->address - start), edit->after, JUMP_BYTES);
        }
        if (is_read)
            target_write(stop->target, start, bytes, size);
    }
    stop->edits.count = (size_t)(kept - stop->edits.items);
}

static void *stop_once(void *context)
{
    struct stop *stop = context;
    uintptr_t code = stop->request->continuation_code;
    stop->failure = hold_all(&stop->hold, stop->timeout_ns);
    for (size_t i = 0; i < stop->hold.tracees.count; i++)
        resume_call(&stop->hold.tracees.items[i], code, &(struct call_plan){0});
    if (!hold_settle(&stop->hold, code))
        stop->failure = -ETIMEDOUT;
    uint32_t step = ATTACH_STARTING;
    if (!stop->failure &&
        target_read(stop->target, stop->request_address + offsetof(struct attach_request, step), sizeof step,
                    &step) == 0 &&
        step == ATTACH_EDITS_READY) {
        find_resume_addresses(stop);
        write_edits(stop);
    } else if (!stop->failure) {
        stop->failure = -ESRCH;
    }
    hold_update_timeouts(&stop->hold, code);
    return NULL;
}

/*
 * Reads the edits from the process, and rewrites one byte of each page, so that the copy-on-write faults
 * happen now and not during a stop. A new jump that spans two pages is left out, because it would be half
 * written if the helper died between the pages.
 */
static bool fetch_edits(struct stop *stop)
{
    size_t count = stop->request->edit_count;
    if (count > MAX_EDITS)
        return false;
    ARRAY_RESERVE(stop->edits, count + 1);
    if (target_read(stop->target, stop->request->edits, count * sizeof *stop->edits.items,
                    stop->edits.items) < 0)
        return false;
    uintptr_t page = 0;
    for (size_t i = 0; i < count; i++) {
        struct code_edit edit = stop->edits.items[i];
        if (edit.guarded && page_start(edit.address + JUMP_BYTES - 1) != page_start(edit.address))
            continue;
        if (page_start(edit.address) != page)
            target_write(stop->target, edit.address, edit.before, 1);
        page = page_start(edit.address);
        stop->edits.items[stop->edits.count++] = edit;
    }
    return true;
}

int stop_and_edit(const struct target *target, struct blocked_threads *blocked, uintptr_t address,
                  struct attach_request *request, struct error *error)
{
    struct stop stop = {target,
                        address,
                        request,
                        .hold = {.target = target, .blocked = blocked},
                        .timeout_ns = FIRST_TIMEOUT_NS,
                        .main_stack_top = request->main_stack_top,
                        .failure = -EFAULT};
    bool has_stopped = false;
    bool goes_on = fetch_edits(&stop);
    uint64_t deadline = clock_ns(CLOCK_MONOTONIC) + STOPPABLE_TIMEOUT_NS;
    for (unsigned stops = 0, idle = 0; goes_on && blocked_threads_await_stoppable(blocked, target, deadline);
         stops++) {
        size_t before = stop.edits.count;
        int result = tracee_session(target, stop_once, &stop);
        stop.failure = result < 0 ? result : stop.failure;
        has_stopped |= !stop.failure;
        idle = stop.edits.count == before ? idle + 1 : 0;
        stop.timeout_ns *= stop.failure == -ETIMEDOUT && idle > 2 ? 2 : 1;
        goes_on = (stop.edits.count || !has_stopped) && stops < MAX_STOPS && idle < MAX_IDLE_STOPS &&
                  stop.failure != -ESRCH && stop.timeout_ns <= LAST_TIMEOUT_NS && !interruption_is_pending();
        if (goes_on)
            pause_for(BETWEEN_STOPS_NS);
    }
    free(stop.edits.items);
    free(stop.hold.tracees.items);
    free(stop.resume_addresses.items);
    if (has_stopped)
        return 0;
    if (blocked->unstoppable)
        return blocked_threads_explain(blocked, target, error);
    if (stop.failure == -ETIMEDOUT)
        return FAIL(error, EBUSY,
                    "a thread of %s does not stop, as in a wait for a disk or for a vfork child; try again",
                    target->name);
    return target_explain_failure(target, -stop.failure, error);
}
