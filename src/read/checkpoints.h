/*
 * A *checkpoint* is a moment at which a replay forgets all but its threads and their open calls. What follows
 * it is then the same whether the replay has read everything before it, or only what a plan has chosen.
 */
#pragma once

#include "read/calls.h"

/*
 * Passes a checkpoint at `time`, up to which the replay has read. For each thread it lies at its own last
 * record. If the replay `adds_up_parts`, each open call gets an EVENT_EXIT for its part so far, and an
 * EVENT_ENTRY once its thread goes on.
 */
void checkpoints_pass(struct calls *calls, uint64_t time);
/* For a thread that `awaits_entries`, before any other event of it. */
void checkpoints_go_on(struct calls *calls, struct thread_state *thread);

/* Takes a thread from the last of its runs that a plan wanted to the next one. See `skipped_to` in
 * index/plan.h. */
void checkpoints_bridge_skip(struct calls *calls, struct thread_state *thread, const struct stream *stream);
