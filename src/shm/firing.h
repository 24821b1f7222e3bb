/* Carries out triggers and snapshots, in the thread that met their cause. All of it is safe in a handler. */
#pragma once

#include "shm/layout.h"

/* An instance, as the caller has it mapped. */
struct scene {
    struct trail_header *header;
    struct instance_head *head;
    const struct settings *settings;
    const struct bank_set *banks;
};

/* Uses up one of the trigger's count. False if none is left. */
bool trigger_take(const struct scene *scene, unsigned slot);
uint32_t trigger_left(const struct instance_head *head, unsigned slot);

/* Those of `slots` that must come before their cause's record, for it to be recorded; then the others. */
void triggers_fire_early(const struct scene *scene, uint64_t slots, uint64_t now);
void triggers_fire_late(const struct scene *scene, uint64_t slots, const struct snapshot_note *cause);

/* False if no spare bank is ready. */
bool snapshot_take(const struct scene *scene, enum snapshot_kind kind, const struct snapshot_note *cause);
/* The move alone. Unless it `may_overwrite`, it spares a bank that the recorder has not emptied. */
bool snapshot_turn(const struct scene *scene, uint64_t now, bool may_overwrite);

/* For a recording: whether the bank that takes records holds a snapshot, so that its writers must not
 * overwrite. */
bool snapshot_is_pending(const struct scene *scene);
/* When a ring of that bank is full: moves on if a bank is free, or for the worst call, in any case. */
void snapshot_make_room(const struct scene *scene, uint64_t now);

/* True if that raised tracing_max_latency. */
bool instance_note_latency(struct instance_head *head, uint64_t ns);
