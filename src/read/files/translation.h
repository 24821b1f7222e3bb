/* Turns the ids and the ticks of one recording into those of a merged trace. */
#pragma once

#include "format/outline.h"
#include "read/files/stored.h"
#include "read/trace.h"

struct module_move {
    uint32_t first; /* these two are in the recording */
    uint32_t count;
    uint32_t new_first;
};

struct translation {
    /* A time becomes `new_time` plus its distance from `old_time`, multiplied by `scale` / 2^32. */
    uint64_t old_time;
    uint64_t new_time;
    uint64_t scale;
    uint32_t thread_offset;
    uint32_t image_offset;
    uint32_t stack_offset;
    uint32_t pid_offset;
    ARRAY(struct module_move) modules; /* in order of `first` */
    struct id_map events;
};

static inline uint64_t translate_duration(const struct translation *translation, uint64_t ticks)
{
    return (uint64_t)((unsigned __int128)ticks * translation->scale >> 32);
}

static inline uint64_t translate_time(const struct translation *translation, uint64_t time)
{
    return translation->new_time + (uint64_t)((__int128)(int64_t)(time - translation->old_time) *
                                                  (__int128)(translation->scale & INT64_MAX) >>
                                              32);
}

/* 0 stands for a pid that is not known, and stays as it is. */
static inline uint32_t translate_pid(const struct translation *translation, uint32_t pid)
{
    return pid ? pid + translation->pid_offset : 0;
}

/* An id that is in no module becomes 0. */
uint32_t translate_function(const struct translation *translation, uint32_t function);
void translate_stack(const struct translation *translation, struct shadow_stack *shadow);

/* Adds the records to `output`. `run_start` is as for stored_next(). False if they are damaged. */
bool translate_piece(const struct translation *translation, const struct stream_piece *piece,
                     uint64_t *run_start, struct piece_builder *output);
/*
 * The outline of that output, without reading the piece. The result lies in `output`, and is empty if it
 * cannot be worked out. `run_start` is 0 at first, and is kept up to date.
 */
struct cursor translate_outline(const struct translation *translation, struct cursor outline,
                                uint64_t *run_start, struct outline_builder *output);
