/*
 * Attaching stops the program twice, briefly. In the first stop, one thread is borrowed to start a new thread
 * (inject.c). The new thread loads the runtime, joins the trail, analyses the code and builds the
 * trampolines, while the program runs. In the second stop, the jumps are written wherever no thread is in the
 * way (stop.c). A helper process makes both stops (helper.h), and ensures that they change no system call's
 * result (resume.c).
 *
 * The helper and the new thread talk through a struct attach_request in the program's memory.
 */
#include "attach/attach.h"

#include "attach/helper.h"
#include "attach/inject.h"
#include "attach/locked_memory.h"
#include "attach/stop.h"
#include "elf/cache/folder.h"
#include "launch/launch.h"
#include "shm/change.h"

#include <errno.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

/* The branch analysis of a large program takes seconds. */
#define RUNTIME_TIMEOUT_NS (60 * NS_PER_S)
#define LOAD_TIMEOUT_NS (10 * NS_PER_S)
#define EXEC_TIMEOUT_NS (2 * NS_PER_S)
#define STOPPABLE_TIMEOUT_NS (5 * NS_PER_S)
#define POLL_NS (200 * NS_PER_US)

struct attachment {
    const struct target *target;
    struct blocked_threads blocked;
    struct injection injection;
    struct attach_request request;
};

#define REQUEST_HEAD_BYTES offsetof(struct attach_request, trail_path)

/* Polls the request in the process until the runtime has reached `step`, and copies it to `request`. */
static int await_step(struct attachment *attachment, enum attach_step step, struct error *error)
{
    const struct target *target = attachment->target;
    for (uint64_t start = clock_ns(CLOCK_MONOTONIC);; pause_for(POLL_NS)) {
        /*
         * `step` is read first, and by itself. The runtime stores it after the other fields, so they are
         * complete only once the step has been reached.
         */
        uint32_t reached = ATTACH_STARTING;
        target_read(target, attachment->injection.request + offsetof(struct attach_request, step),
                    sizeof reached, &reached);
        target_read(target, attachment->injection.request, REQUEST_HEAD_BYTES, &attachment->request);
        int result = injection_check(target, &attachment->injection, error);
        if (result < 0 || reached >= step)
            return result;
        bool is_loading = !attachment->request.runtime_start;
        if (interruption_is_pending() && step != ATTACH_FINISHED)
            return interruption_explain(target->name, error);
        if (clock_ns(CLOCK_MONOTONIC) - start > (is_loading ? LOAD_TIMEOUT_NS : RUNTIME_TIMEOUT_NS))
            return FAIL(error, ETIMEDOUT,
                        "%s did not answer, and runs on untraced; a thread may be holding the loader's lock, "
                        "so try again",
                        target->name);
    }
}

#define WRITE_REQUEST_FIELD(attachment, field, value)                                                        \
    target_write((attachment)->target,                                                                       \
                 (attachment)->injection.request + offsetof(struct attach_request, field),                   \
                 &(uint32_t){value}, sizeof(uint32_t))

static int explain_join_result(const struct target *target, int result, struct error *error)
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

static int follow_steps(struct attachment *attachment, struct error *error)
{
    int result = await_step(attachment, ATTACH_EDITS_READY, error);
    if (result == 0 && attachment->request.step == ATTACH_EDITS_READY) {
        result = stop_and_edit(attachment->target, &attachment->blocked, attachment->injection.request,
                               &attachment->request, error);
        WRITE_REQUEST_FIELD(attachment, runtime_is_idle, attachment->request.runtime_is_idle);
        if (result == 0 && WRITE_REQUEST_FIELD(attachment, step, ATTACH_EDITS_DONE) == 0)
            result = await_step(attachment, ATTACH_FINISHED, error);
    }
    if (result < 0) {
        /* This makes the runtime give up, as it would if the command had died. */
        WRITE_REQUEST_FIELD(attachment, command_pid, 0);
        return result;
    }
    if (attachment->injection.may_unmap)
        WRITE_REQUEST_FIELD(attachment, step, ATTACH_DISMISSED);
    return explain_join_result(attachment->target, attachment->request.result, error);
}

/*
 * Returns the address of the runtime's ATTACH_ENTRY, or 0 if the process has no runtime. If it has two
 * copies, the one in the program defers to the one in a library, which comes later in the list of modules.
 */
static uintptr_t find_entry(const struct target *target)
{
    uintptr_t entry = 0;
    for (size_t i = 0; i < target->modules.count; i++) {
        uintptr_t found = target_symbol(&target->modules.items[i], ATTACH_ENTRY);
        entry = found ? found : entry;
    }
    return entry;
}

/* Runs in the helper process. `context` is a struct attachment. */
static int run_attachment(void *context, struct error *error)
{
    struct attachment *attachment = context;
    char runtime_path[PATH_MAX] = "";
    uintptr_t entry = find_entry(attachment->target);
    int result = entry ? 0 : launch_find_runtime(runtime_path, error);
    if (result < 0 ||
        (!entry && (result = target_check_sees_file(attachment->target, runtime_path, error)) < 0))
        return result;
    attachment->request.magic = TRAIL_MAGIC;
    attachment->request.command_pid = (uint32_t)getpid();
    /*
     * Wait now until every thread can be stopped. Once the runtime is joining, such a wait would also hold up
     * the program's calls of fork() and dlopen().
     */
    if (!blocked_threads_await_stoppable(&attachment->blocked, attachment->target,
                                         clock_ns(CLOCK_MONOTONIC) + STOPPABLE_TIMEOUT_NS))
        result = blocked_threads_explain(&attachment->blocked, attachment->target, error);
    if (result == 0)
        result = inject(attachment->target, &attachment->blocked, &attachment->request, entry, runtime_path,
                        &attachment->injection, error);
    if (result == 0)
        result = follow_steps(attachment, error);
    blocked_threads_deinit(&attachment->blocked);
    return result;
}

/*
 * Whether the address space that target_open() saw is gone, because of an exec or an exit. Before an exec
 * replaces the address space, it refuses new threads and kills the existing ones, including the borrowed one.
 * So after a `failure` that an exec could have caused, this waits a while for the address space to go.
 */
static bool has_lost_address_space(const struct target *target, int failure)
{
    bool may_be_exec = failure == -EAGAIN || failure == -EFAULT || failure == -ETIMEDOUT || failure == -ESRCH;
    uint64_t deadline = clock_ns(CLOCK_MONOTONIC) + (may_be_exec ? EXEC_TIMEOUT_NS : 0);
    while (target_read(target, target->libc->start, 1, &(char){0}) == 0) {
        if (clock_ns(CLOCK_MONOTONIC) >= deadline)
            return false;
        pause_for(POLL_NS);
    }
    return true;
}

/*
 * Tells an exec from an exit, once the old address space is gone. A process that is exiting also looks alive
 * for a moment, but it never gets new memory.
 */
static bool has_new_program(const struct target *target)
{
    for (uint64_t deadline = clock_ns(CLOCK_MONOTONIC) + EXEC_TIMEOUT_NS;
         target_is_alive(target) && clock_ns(CLOCK_MONOTONIC) < deadline; pause_for(POLL_NS))
        if (target_has_memory(target))
            return true;
    return false;
}

bool attach_finds_new_program(const struct target *target)
{
    return has_lost_address_space(target, 0) && has_new_program(target);
}

int attach_process(const struct target *target, struct live_trail *live, struct error *error)
{
    struct attachment attachment = {.target = target};
    AUTO_FREE char *path = string_format("%s/%s", live->directory, live->name);
    snprintf(attachment.request.trail_path, sizeof attachment.request.trail_path, "%s", path);
    cache_folder_make();
    int result = target_check_sees_file(target, path, error);
    if (result == 0)
        result = locked_memory_check(target, error);
    if (result == 0)
        result = helper_run(run_attachment, &attachment, error);
    /* An exec or an exit is the real cause, whichever step reported the failure. */
    if (result < 0 && has_lost_address_space(target, result))
        return FAIL(error, ESRCH, "%s has %s", target->name,
                    has_new_program(target) ? "started another program; attach again" : "ended");
    return result;
}

/*
 * Asks the process itself whether it still has jumps to remove. The trail's registry is not enough, because
 * the pid there may have been overwritten, or may belong to another process by now.
 */
static bool has_jumps_left(const struct target *target)
{
    uintptr_t address = target_runtime_section(target, ATTACH_LEFTOVER_SECTION);
    pid_t pid = 0;
    return address && target_read(target, address, sizeof pid, &pid) == 0 && pid == target->pid;
}

void attach_remove_last_jumps(pid_t pid)
{
    struct target target;
    if (target_open(&target, pid, false, &(struct error){0}) == 0 && has_jumps_left(&target))
        helper_run(run_attachment, &(struct attachment){.target = &target, .request.only_restores = true},
                   &(struct error){0});
    target_close(&target);
}
