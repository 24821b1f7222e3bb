/* Carries out triggers and snapshots, in the thread that met their cause. All of it is safe in a handler. */
#pragma once

#include "shm/layout.h"

/* An instance, as the caller has it mapped. */
struct trigger_context {
    struct trail_header *header;
    struct instance_head *head;
    const struct settings *settings;
    const struct buffer_set *buffers;
};

/* Uses up one of the trigger's count. False if none is left. */
bool trigger_take(const struct trigger_context *context, unsigned slot);
uint32_t trigger_left(const struct instance_head *head, unsigned slot);

/* Those of `slots` that must come before their cause's record, for it to be recorded; then the others. */
void triggers_fire_early(const struct trigger_context *context, uint64_t slots, uint64_t now);
void triggers_fire_late(const struct trigger_context *context, uint64_t slots,
                        const struct snapshot_note *cause);

/* False if no spare trace buffer is ready. */
bool snapshot_take(const struct trigger_context *context, enum snapshot_kind kind,
                   const struct snapshot_note *cause);
/* The move alone. Unless it `may_overwrite`, it spares a trace buffer that the recorder has not emptied. */
bool snapshot_swap_buffers(const struct trigger_context *context, uint64_t now, bool may_overwrite);

/* For a recording: whether the trace buffer that takes records holds a snapshot, so that its writers must not
 * overwrite. */
bool snapshot_is_pending(const struct trigger_context *context);
/* When a ring of that trace buffer is full: moves on if a trace buffer is free, or for the worst call, in any
 * case. */
void snapshot_make_room(const struct trigger_context *context, uint64_t now);

/* True if that raised tracing_max_latency. */
bool instance_note_latency(struct instance_head *head, uint64_t ns);
