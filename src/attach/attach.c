/*
 * Attaching stops the program twice, briefly. First one thread is borrowed to start another (inject.c). That
 * one loads the runtime, joins, studies the code and builds the patches, while the program runs. Then all
 * threads are stopped, and the jumps are written where none of them is in the way (stop.c). A helper
 * process makes both stops (helper.h), and sees to it that they change no system call's result (resume.c).
 *
 * Detaching needs no stop: the process's control thread puts the code back. So it also happens when a
 * recorder dies. Only jumps that span two cache lines are left to a stop, and do nothing until then.
 */
#include "attach/attach.h"

#include "attach/helper.h"
#include "attach/inject.h"
#include "attach/stop.h"
#include "launch/launch.h"
#include "shm/change.h"

#include <errno.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

/* A large program's code takes seconds to study. */
#define RUNTIME_TIMEOUT_NS (60 * NS_PER_S)
#define LOAD_TIMEOUT_NS (10 * NS_PER_S)
#define EXEC_TIMEOUT_NS (2 * NS_PER_S)
#define LEAVE_TIMEOUT_NS (5 * NS_PER_S)
#define FRAGILE_TIMEOUT_NS (5 * NS_PER_S)
#define POLL_NS (200 * NS_PER_US)

struct visit {
    const struct target *target;
    struct sleepers sleepers;
    struct injection injection;
    struct attach_request request;
};

#define REQUEST_HEAD_BYTES offsetof(struct attach_request, trail_path)

static int await_step(struct visit *visit, enum attach_step step, struct error *error)
{
    const struct target *target = visit->target;
    for (uint64_t start = clock_ns(CLOCK_MONOTONIC);;
         nanosleep(&(struct timespec){.tv_nsec = POLL_NS}, NULL)) {
        /* The step is read first and alone, since the rest is whole only once it has been reached. */
        uint32_t reached = ATTACH_STARTING;
        target_read(target, visit->injection.request + offsetof(struct attach_request, step), sizeof reached,
                    &reached);
        target_read(target, visit->injection.request, REQUEST_HEAD_BYTES, &visit->request);
        int result = injection_check(target, &visit->injection, error);
        if (result < 0 || reached >= step)
            return result;
        bool is_loading = !visit->request.runtime_start;
        if (interruption_is_pending() && step != ATTACH_FINISHED)
            return FAIL(error, EINTR, "interrupted; %s runs on, untraced", target->name);
        if (clock_ns(CLOCK_MONOTONIC) - start > (is_loading ? LOAD_TIMEOUT_NS : RUNTIME_TIMEOUT_NS))
            return FAIL(error, ETIMEDOUT,
                        "%s did not answer, and runs on untraced; a thread may be holding the loader's lock, "
                        "so try again",
                        target->name);
    }
}

#define TELL(visit, registered, value)                                                                       \
    target_write((visit)->target, (visit)->injection.request + offsetof(struct attach_request, registered),  \
                 &(uint32_t){value}, sizeof(uint32_t))

static int word_result(const struct target *target, int result, struct error *error)
{
    if (result == -EALREADY)
        return FAIL(error, EBUSY,
                    "%s is in another trail; 'ftrail ls' lists them, and 'ftrail detach' takes it out",
                    target->name);
    if (result == -EPROTO)
        return FAIL(
            error, EPROTO,
            "%s has the runtime of another version of ftrail; use that version, or restart the process",
            target->name);
    return result < 0
               ? FAIL(error, -result, "%s could not join the trail: %s", target->name, strerror(-result))
               : 0;
}

static int converse(struct visit *visit, struct error *error)
{
    int result = await_step(visit, ATTACH_EDITS_READY, error);
    if (result == 0 && visit->request.step == ATTACH_EDITS_READY) {
        result =
            stop_and_edit(visit->target, &visit->sleepers, visit->injection.request, &visit->request, error);
        TELL(visit, runtime_is_idle, visit->request.runtime_is_idle);
        if (result == 0 && TELL(visit, step, ATTACH_EDITS_DONE))
            result = await_step(visit, ATTACH_FINISHED, error);
    }
    if (result < 0) {
        /* As if the command had died. */
        TELL(visit, command_pid, 0);
        return result;
    }
    if (visit->injection.may_unmap)
        TELL(visit, step, ATTACH_DISMISSED);
    return word_result(visit->target, visit->request.result, error);
}

/* A copy in the program stands down for one in a library. */
static uintptr_t find_entry(const struct target *target)
{
    uintptr_t entry = 0;
    for (size_t i = 0; i < target->modules.count; i++) {
        uintptr_t found = target_symbol(&target->modules.items[i], ATTACH_ENTRY);
        entry = found ? found : entry;
    }
    return entry;
}

static int pay_visit(void *context, struct error *error)
{
    struct visit *visit = context;
    char runtime_path[PATH_MAX] = "";
    uintptr_t entry = find_entry(visit->target);
    int result = entry ? 0 : launch_find_runtime(runtime_path, error);
    if (result < 0 || (!entry && (result = target_check_sight(visit->target, runtime_path, error)) < 0))
        return result;
    visit->request.magic = TRAIL_MAGIC;
    visit->request.command_pid = (uint32_t)getpid();
    /* Later, the program's forks and loads would have to wait with us. */
    if (!sleepers_await(&visit->sleepers, visit->target, clock_ns(CLOCK_MONOTONIC) + FRAGILE_TIMEOUT_NS))
        result = sleepers_refusal(&visit->sleepers, visit->target, error);
    if (result == 0)
        result = inject(visit->target, &visit->sleepers, &visit->request, entry, runtime_path,
                        &visit->injection, error);
    if (result == 0)
        result = converse(visit, error);
    sleepers_deinit(&visit->sleepers);
    return result;
}

/* Before the old program goes, an exec refuses new threads and kills the others, the borrowed one too. */
static bool loses_its_program(const struct target *target, int failure)
{
    bool may_be_exec = failure == -EAGAIN || failure == -EFAULT || failure == -ETIMEDOUT || failure == -ESRCH;
    uint64_t deadline = clock_ns(CLOCK_MONOTONIC) + (may_be_exec ? EXEC_TIMEOUT_NS : 0);
    while (target_read(target, target->libc->start, 1, &(char){0})) {
        if (clock_ns(CLOCK_MONOTONIC) >= deadline)
            return false;
        nanosleep(&(struct timespec){.tv_nsec = POLL_NS}, NULL);
    }
    return true;
}

/* A process that is ending has lost its memory too, a moment before it becomes a zombie. */
static bool has_new_program(const struct target *target)
{
    for (uint64_t deadline = clock_ns(CLOCK_MONOTONIC) + EXEC_TIMEOUT_NS;
         target_is_alive(target) && clock_ns(CLOCK_MONOTONIC) < deadline;
         nanosleep(&(struct timespec){.tv_nsec = POLL_NS}, NULL))
        if (target_has_memory(target))
            return true;
    return false;
}

bool attach_finds_new_program(const struct target *target)
{
    return loses_its_program(target, 0) && has_new_program(target);
}

int attach_process(const struct target *target, struct live_trail *live, struct error *error)
{
    struct visit visit = {.target = target};
    AUTO_FREE char *path = string_format("%s/%s", live->directory, live->name);
    snprintf(visit.request.trail_path, sizeof visit.request.trail_path, "%s", path);
    int result = target_check_sight(target, path, error);
    if (result == 0)
        result = helper_run(pay_visit, &visit, error);
    /* Whichever step failed, this is why. */
    if (result < 0 && loses_its_program(target, result))
        return FAIL(error, ESRCH, "%s has %s", target->name,
                    has_new_program(target) ? "started another program; attach again" : "ended");
    return result;
}

/* The trail's word for it is not enough: the pid may be scribbled, or another process's by now. */
static bool has_jumps_left(const struct target *target)
{
    uintptr_t address = target_runtime_section(target, ATTACH_LEFTOVER_SECTION);
    pid_t pid = 0;
    return address && target_read(target, address, sizeof pid, &pid) && pid == target->pid;
}

/* If that fails, the jumps stay, and do nothing. */
static void remove_last_jumps(pid_t pid)
{
    struct target target;
    if (target_open(&target, pid, false, &(struct error){0}) == 0 && has_jumps_left(&target))
        helper_run(pay_visit, &(struct visit){.target = &target, .request.only_restores = true},
                   &(struct error){0});
    target_close(&target);
}

static bool is_meant(const struct registered_process *registered, pid_t pid)
{
    return pid ? LOAD(registered->owner) == (uint32_t)pid
               : LOAD(registered->owner) && LOAD(registered->is_attached);
}

static int await_leaving(const struct live_trail *live, struct registered_process *registered,
                         uint64_t deadline, struct error *error)
{
    struct trail_header *header = live->trail.header;
    uint32_t pid = LOAD(registered->owner);
    for (uint32_t answers; answers = LOAD_ACQUIRE(header->answers),
                           live_has_process(live, registered) && LOAD(registered->owner) == pid;) {
        if (LOAD(registered->state) == PROCESS_FROZEN)
            return FAIL(error, EPERM,
                        "process %u has confined itself, so its code cannot be restored; it stays patched "
                        "until it ends",
                        pid);
        if (clock_ns(CLOCK_MONOTONIC) > deadline)
            return FAIL(error, ETIMEDOUT,
                        "process %u did not answer: it is stopped or hung, and will detach when it runs",
                        pid);
        futex_wait(&header->answers, answers, 10 * NS_PER_MS);
    }
    if (LOAD(registered->state) == PROCESS_HAS_LEFT && (pid_t)pid > 0 && live_shares_pids(live) &&
        COMPARE_EXCHANGE(registered->owner, pid, 0))
        remove_last_jumps((pid_t)pid);
    return 0;
}

int detach_processes(struct live_trail *live, pid_t pid, struct error *error)
{
    struct trail_header *header = live->trail.header;
    struct registered_process *const end = header->registry + REGISTRY_SIZE;
    if (pid && !live_shares_pids(live))
        return FAIL(error, EXDEV,
                    "live trail '%s' was made in another pid namespace, where %d is another process; run "
                    "ftrail there",
                    live->name, pid);
    int count = 0;
    for (struct registered_process *registered = header->registry; registered < end; registered++) {
        if (is_meant(registered, pid) && live_has_process(live, registered)) {
            STORE(registered->must_leave, true);
            count++;
        }
    }
    /* The other members answer this as they would a change. */
    __atomic_add_fetch(&header->generation, 1, __ATOMIC_SEQ_CST);
    futex_wake_all(&header->generation);
    uint64_t deadline = clock_ns(CLOCK_MONOTONIC) + LEAVE_TIMEOUT_NS;
    int failure = 0;
    for (struct registered_process *registered = header->registry; registered < end; registered++) {
        int result = is_meant(registered, pid) ? await_leaving(live, registered, deadline, error) : 0;
        failure = result < 0 ? result : failure;
    }
    return failure ? failure : count;
}
