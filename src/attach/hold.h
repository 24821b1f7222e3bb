/* A hold keeps all the threads of a process under ptrace at once, for the length of one tracee_session(). */
#pragma once

#include "attach/tracee.h"

struct hold {
    const struct target *target;
    struct blocked_threads *blocked;
    ARRAY(struct tracee) tracees;
};

/*
 * Stops every thread. A thread in an uninterruptible wait is given `timeout_ns` to stop, or a tenth of a
 * second if that is longer. Returns 0 or a negative errno, which is -EAGAIN if the threads must be scanned
 * again first. In either case, the caller must use resume_call()
 * on each thread that has stopped.
 */
int hold_all(struct hold *hold, uint64_t timeout_ns);
/*
 * Lets every thread but `except` run a little, so that they release their locks. No thread is let into a
 * system call that a signal would end early. Call this repeatedly, and then call hold_settle().
 */
void hold_advance(struct hold *hold, const struct tracee *except);
/*
 * Brings each thread to a stop at which it has no signal waiting to be delivered, because the end of the
 * session would drop that signal. `code` is as for resume_call(). Returns whether every thread has stopped.
 */
bool hold_settle(struct hold *hold, uintptr_t code);
/*
 * Subtracts the time spent in the stop from each continuation's timeout. This is the last step of a session.
 */
void hold_update_timeouts(struct hold *hold, uintptr_t code);
