/*
 * Tracing functions for several instances at once.
 *
 * One instance is the *primary* one (`mode.instance`). The fast paths and the shadow stack's frames are its
 * own. Any other instance that hooks functions is a *secondary* one, and is served here, from the slow path.
 *
 * A secondary graph keeps a list of its open calls for each thread, and each of those names a frame of the
 * shadow stack. If the primary instance wants no frame for the call, it gets one with FRAME_IS_SECONDARY,
 * which the primary instance does not count. So the code that finds the ends of calls serves all instances.
 */
#pragma once

#include "arch/call.h"
#include "runtime/core/thread.h"
#include "runtime/hooks/site.h"

/* What the secondary instances want of a function. Sites share these, and none is ever changed or freed. */
struct secondary_choice {
    const struct secondary_choice *next;
    uint64_t triggers[INSTANCE_LIMIT];
    uint8_t bits[INSTANCE_LIMIT]; /* enum function_choice */
};

/* For use under the runtime's lock. Maps the lists of an instance's open calls, and returns 0 or -ENOMEM. */
int secondary_prepare_graph(unsigned instance);

/*
 * For the entry of a call, with the shadow stack up to date. The first fires the triggers that come before
 * its record, and returns the set of graphs that want the call. The second records it, and fires the rest.
 * Unless `graphs` is empty, the call must have the top frame by then.
 */
unsigned secondary_before_entry(struct thread *thread, const struct site *site,
                                const struct hooked_call *call);
void secondary_enter(struct thread *thread, const struct site *site, const struct hooked_call *call,
                     unsigned graphs);

/* For the frame at `depth` - 1: just before it is closed, and when it is. `type` is that of the record. */
void secondary_record_result(struct thread *thread, uint32_t depth, uint64_t result);
void secondary_end_call(struct thread *thread, uint32_t depth, uint8_t type);

/* As thread_shown_depth(), for one of the thread's `secondary_graphs`. */
uint32_t secondary_shown_depth(const struct thread *thread, unsigned instance);
