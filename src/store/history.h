/*
 * What one set of rings would hold, had snapshots not spread the records over several banks. So a snapshot
 * that closely follows another still has all that led up to it.
 */
#pragma once

#include "store/columns.h"
#include "store/format.h"
#include "trail/live_instance.h"

struct history;

struct history *history_create(const struct live_instance *instance);
void history_destroy(struct history *history);

/* Adds what was written during that turn. If writers came round to its bank again, it forgets all and gives
 * false. */
bool history_add_turn(struct history *history, uint16_t turn);

/* Once writing has stopped: counts what a preempted writer left in a bank after it had been read. */
void history_finish(struct history *history);

/* Whether it still has what was written at that time on that CPU. */
bool history_reaches(const struct history *history, uint32_t cpu, uint64_t time);

typedef void piece_visitor(void *context, struct chunk_header header, const void *columns,
                           struct record_counts counts);

/* The oldest first, within each stream. */
void history_visit(const struct history *history, piece_visitor *visit, void *context);
