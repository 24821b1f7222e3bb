/*
 * The parts of a table that are overwritten, and are longer than a word: variables, and what save() and
 * snapshot() keep. No writer may wait for another, so each group of cells has a *seal*, a hash of its words
 * that is stored last. A reader that finds another hash knows that the group is torn.
 *
 * A variable is one sealed cell. A seal of 0 means that it is unset.
 *
 * A *track* is the value of an onmax or an onchange, and the cells that were saved with it:
 *
 *     value | its head | a count of writes | two sealed copies of: the value's cell, the saved cells
 *
 * Writers use the copies in turn, so two that raise a maximum at once do not mix their cells. The reader
 * takes the copy that has the track's value.
 */
#pragma once

#include "event/hist/value.h"

#define TRACK_HEAD_WORDS 3
#define TRACK_COPIES 2

/* The words that cells of `room` words take with their seal, and as a track. */
static inline uint32_t sealed_words(uint32_t room)
{
    return 1 + room;
}

static inline uint32_t track_words(uint32_t room)
{
    return TRACK_HEAD_WORDS + (room ? TRACK_COPIES * sealed_words(NARROW_CELL_WORDS + room) : 0);
}

/* The values' cells must fit. */
void sealed_write(uint64_t *sealed, const struct hist_value *values, size_t count);

enum sealed_state {
    SEALED_UNSET,
    SEALED_TORN,
    SEALED_WHOLE,
};

/* `copy` has `room` words, and `value` may point into it. `seal` is for variable_consume(). */
enum sealed_state variable_read(const uint64_t *variable, uint32_t room, uint64_t *copy, uint64_t *seal,
                                struct hist_value *value);
/* Unsets the variable, unless it has a newer value. Returns false if another reader has unset it first. */
bool variable_consume(uint64_t *variable, uint64_t seal);

/* Stores an integer if it is greater than the track's, or with `on_any_change` different. A track starts at
 * 0. */
bool track_update(uint64_t *track, struct hist_value value, bool on_any_change);
/* Saves the values, of which the first is the one that track_update() has just stored. */
void track_save(uint64_t *track, uint32_t room, const struct hist_value *values, size_t count);

/* The result is HIST_NOTHING if the track has never been updated. */
struct hist_value track_value(const uint64_t *track);
/*
 * Returns the cells that were saved with `value`, in `copy`, which has NARROW_CELL_WORDS + `room` words.
 * There are none if their writer has not finished.
 */
struct hist_cells track_read_saved(const uint64_t *track, uint32_t room, struct hist_value value,
                                   uint64_t *copy);
