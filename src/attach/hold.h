/* All threads of a process under ptrace at once, for the length of one tracee_session(). */
#pragma once

#include "attach/tracee.h"

struct hold {
    const struct target *target;
    struct sleepers *sleepers;
    ARRAY(struct tracee) tracees;
};

/*
 * Stops every thread. One in an uninterruptible wait gets `timeout_ns`, or a tenth of a second if that is
 * more. Returns 0 or -errno. In either case the calls of those that have stopped still need resume_call().
 */
int hold_all(struct hold *hold, uint64_t timeout_ns);
/*
 * Lets all threads but `except` get on, so that they release their locks. None gets into a call that a signal
 * would end. Call it again and again, and then hold_settle().
 */
void hold_advance(struct hold *hold, const struct tracee *except);
/*
 * Brings each thread to a stop at which it holds no signal, which the session's end would drop. `code` is as
 * for resume_call(). False if one does not stop.
 */
bool hold_settle(struct hold *hold, uintptr_t code);
/* Takes the time that has passed off each timeout. It is the session's last step. */
void hold_update_timeouts(struct hold *hold, uintptr_t code);
