/* What a folded report says about a line's calls, and how good those figures are. */
#pragma once

#include "views/text/fold/print.h"

/* Enough for any of the notes, without a function's name. */
#define NOTE_BYTES 400

static inline bool fold_is_call(const struct fold_node *node)
{
    return node->key.kind == EVENT_CALL || node->key.kind == EVENT_EXIT || node->key.kind == EVENT_FUNCTION;
}

static inline bool fold_has_duration(const struct fold_node *node)
{
    return !(node->key.flags & EVENT_INEXACT) && node->key.kind != EVENT_FUNCTION &&
           node->key.kind != EVENT_HANDLER_BEGIN;
}

/* Why a sum of the node's times is not exact. */
unsigned fold_reasons_of(const struct fold_printer *printer, const struct fold_node *node);

/* Each of these returns the new end. */

char *put_marked_time(const struct fold_printer *printer, char *at, uint64_t ticks, struct mark mark);
/* Only the reasons that leave calls out make a count inexact. */
char *put_marked_count(char *at, uint64_t count, unsigned reasons);
/* "; estimated: untimed calls", or nothing. */
char *put_mark_note(char *at, struct mark mark);
/* "with 340 inside", for calls that are not listed. */
char *put_inside_note(const struct fold_printer *printer, char *at, uint64_t calls);
/* "12 calls, longest 3.200 us" */
char *put_repeats_note(const struct fold_printer *printer, char *at, const struct fold_node *node);
/* "outlier at 12.345678: 8.000 ms, against a mean of 3.200 us". The duration is for an opening line. */
char *put_outlier_note(const struct fold_printer *printer, char *at, const struct fold_node *call,
                       const struct fold_node *others, bool with_duration);
