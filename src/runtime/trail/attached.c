/*
 * The runtime's side of attaching (attach/attach.c has the design). It runs on a thread of its own, does all
 * the slow work while the program runs, and leaves only the writing of the jumps to the command.
 */
#include "arch/continuation.h"
#include "base/system_call.h"
#include "runtime/core/lock.h"
#include "runtime/core/runtime.h"
#include "runtime/interpose/memory_lock.h"
#include "runtime/patch/modules.h"
#include "runtime/trail/control_thread.h"
#include "runtime/trail/join.h"
#include "runtime/trail/leave.h"
#include "runtime/trail/state.h"
#include "runtime/values/plans.h"

#include <pthread.h>
#include <sys/mman.h>
#include <unistd.h>

#define NAP_NS (200 * NS_PER_US)
/* A command that is stopped must not keep the program from loading libraries for ever. */
#define TIMEOUT_NAPS (10 * NS_PER_S / NAP_NS)

static bool command_is_alive(const struct attach_request *request)
{
    uint32_t pid = LOAD(request->command_pid);
    return pid && owner_is_alive(pid);
}

static bool await_step(const struct attach_request *request, enum attach_step step)
{
    for (uint64_t nap = 0; LOAD_ACQUIRE(request->step) != step; nap++) {
        if (nap == TIMEOUT_NAPS || !command_is_alive(request))
            return false;
        runtime_nap(NAP_NS);
    }
    return true;
}

static bool request_edits(void *context, const struct code_edit *edits, size_t count)
{
    struct attach_request *request = context;
    request->edits = (uintptr_t)edits;
    request->edit_count = count;
    request->main_stack_top = runtime.main_stack_top;
    STORE_RELEASE(request->step, ATTACH_EDITS_READY);
    bool is_done = await_step(request, ATTACH_EDITS_DONE);
    /*
     * If the wait timed out, this withdraws the edits. The command reads `step` while every thread is
     * stopped, so it cannot write one after this compare-exchange.
     */
    COMPARE_EXCHANGE(request->step, ATTACH_EDITS_READY, ATTACH_STARTING);
    return is_done;
}

/*
 * The program may have no descriptor to spare, may count on getting the lowest free one, or may close one
 * that it does not know. So this runs on a thread with a descriptor table of its own. That thread must start
 * no thread that outlives it, since the new one would share the table.
 */
static void *join_and_patch(void *context)
{
    struct attach_request *request = context;
    SYSTEM_CALL(SYS_close_range, 0, UINT_MAX, CLOSE_RANGE_UNSHARE);
    request->result = runtime_join_attached(request->trail_path);
    if (request->result == 0 && !modules_edit(true, request_edits, request)) {
        leave_stop_tracing();
        leave_trail();
        request->result = -ETIMEDOUT;
    }
    if (request->result == 0 && plans_await_signatures())
        modules_apply();
    return NULL;
}

/* A process that is in the trail already leaves it and joins again, and so gets the patches that it lacks. */
static int join(struct attach_request *request)
{
    if (runtime.joined && !runtime_is_in(request->trail_path) && !runtime_trail_is_gone())
        return -EALREADY;
    control_thread_leave();
    memory_lock_release_runtime();
    pthread_t thread;
    int failure = pthread_create(&thread, NULL, join_and_patch, request);
    if (failure)
        return -failure;
    pthread_join(thread, NULL);
    if (request->result == 0)
        control_thread_begin();
    if (request->runtime_is_idle)
        leave_free_addresses();
    return request->result;
}

/* Has the command remove the jumps that the process could not remove by itself when it left its trail. */
static int restore_code(struct attach_request *request)
{
    return control_thread_await_leaving() && modules_edit(false, request_edits, request) ? 0 : -EALREADY;
}

static int serve(struct attach_request *request)
{
    uint32_t pid = (uint32_t)SYSTEM_CALL(SYS_getpid);
    if (request->magic != TRAIL_MAGIC)
        return -EPROTO;
    request->runtime_start = (uintptr_t)__ehdr_start;
    request->runtime_end = (uintptr_t)_end;
    request->continuation_code = (uintptr_t)continuation_code;
    if (!command_is_alive(request))
        return -ETIMEDOUT;
    /* Another thread may still be serving a command that has just been killed. It ends in a moment. */
    for (uint64_t nap = 0; __atomic_exchange_n(&trail_state.attach_server, pid, __ATOMIC_ACQ_REL) == pid;
         nap++) {
        if (nap == TIMEOUT_NAPS)
            return -EBUSY;
        runtime_nap(NAP_NS);
    }
    runtime_start();
    int result = request->only_restores ? restore_code(request) : join(request);
    if (result == 0)
        leave_forget_jumps();
    STORE_RELEASE(trail_state.attach_server, 0);
    return result;
}

EXPORTED void *ftrail_attach_thread(struct attach_request *request)
{
    pthread_detach(pthread_self());
    request->result = serve(request);
    STORE_RELEASE(request->step, ATTACH_FINISHED);
    if (request->magic == TRAIL_MAGIC && await_step(request, ATTACH_DISMISSED))
        munmap((void *)request->pages, request->page_bytes);
    return NULL;
}
