#include "runtime/fetch/kernel_copy.h"

#include "base/system_call.h"
#include "runtime/core/confinement.h"
#include "runtime/hooks/hook_stack.h"
#include "runtime/trail/control_thread.h"

#include <errno.h>
#include <fcntl.h>

static bool pass_through(const int ends[2], const struct iovec *local, const struct iovec *remote)
{
    long size = (long)remote->iov_len;
    return SYSTEM_CALL(SYS_write, ends[1], (long)remote->iov_base, size) == size &&
           SYSTEM_CALL(SYS_read, ends[0], (long)local->iov_base, size) == size;
}

/*
 * The program must not notice the pipe's descriptors, or close them and open others with their numbers. So
 * none of its code may run meanwhile, in another thread or in a signal handler.
 */
static size_t copy_through_pipe(const struct iovec *local, const struct iovec *remote, size_t count)
{
    uint64_t signals;
    if (!program_has_one_thread() || !hook_block_signals(&signals))
        return 0;
    int ends[2] = {-1, -1};
    size_t done = 0;
    if (SYSTEM_CALL(SYS_pipe2, (long)ends, O_CLOEXEC | O_NONBLOCK) == 0) {
        while (done < count && pass_through(ends, &local[done], &remote[done]))
            done++;
        SYSTEM_CALL(SYS_close, ends[0]);
        SYSTEM_CALL(SYS_close, ends[1]);
    }
    hook_restore_signals(signals);
    return done;
}

size_t kernel_copy(const struct thread *thread, const struct iovec *local, const struct iovec *remote,
                   size_t count)
{
    if (!confinement_surely_allows(SYS_process_vm_readv))
        return 0;
    long result =
        SYSTEM_CALL(SYS_process_vm_readv, thread->tid, (long)local, (long)count, (long)remote, (long)count);
    /* A sandbox or an emulator may refuse that system call. */
    if (result < 0 && result != -EFAULT)
        return copy_through_pipe(local, remote, count);
    size_t done = 0;
    while (done < count && result >= (long)local[done].iov_len)
        result -= (long)local[done++].iov_len;
    return done;
}
