/*
 * Slices on one track must nest, and spans overlap as they like. So each span's name has as many tracks, its
 * lanes, as it has spans open at once. Perfetto shows tracks of the same name as one.
 */
#pragma once

#include "base/id_map.h"
#include "base/memory.h"

struct span_lane {
    uint64_t end; /* of its last slice */
    uint32_t track;
};

struct lanes_of_name {
    ARRAY(struct span_lane) lanes; /* in order of `end` */
};

/* A zeroed struct is empty. */
struct span_lanes {
    struct id_map places; /* from a name's function to an index of `names` */
    ARRAY(struct lanes_of_name) names;
    uint32_t track_count;
};

/*
 * Returns a track that is free from `start` on, as a struct marker_payload numbers them. Spans must come in
 * order of their ends.
 */
uint32_t span_lanes_choose(struct span_lanes *lanes, uint32_t name, uint64_t start, uint64_t end);
void span_lanes_deinit(struct span_lanes *lanes);
