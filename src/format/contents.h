/*
 * Every so often, a file has a Contents chunk, which lists the chunks since the one before it, with their
 * outlines. So a reader learns what a large file holds from a few hundred reads. They are only an index: a
 * reader that finds one missing or damaged walks over the file's chunks instead.
 */
#pragma once

#include "base/cursor.h"
#include "format/chunk_reader.h"

/* A Contents chunk is due after this many chunks or bytes, whichever comes first, and before the End. */
#define CONTENTS_MOST_CHUNKS 256
#define CONTENTS_MOST_SPAN (8 * MB)

struct contents_head {
    uint64_t
        offset; /* of this chunk in the file, which shows if bytes before it have been added or removed */
    uint64_t previous; /* of the one before it, or 0 */
};

/* One follows for each chunk, and after it the chunk's outline, if it holds records. */
struct contents_entry {
    struct chunk_header header; /* `mark` and `check` are 0 */
    uint64_t outline_bytes;
};

struct contents_list {
    uint64_t first_offset; /* of the first chunk that it lists */
    uint8_t *payload;
    size_t size;
};

/* What a file's Contents chunks say. A zeroed struct lists nothing. */
struct contents {
    ARRAY(struct contents_list) lists; /* the last in the file comes first */
    uint64_t end;                      /* where the chunks start that are not listed; 0 if none are listed */
};

/* Leaves `contents` empty unless all of the file's Contents chunks are sound, and agree with their places. */
void contents_init(struct contents *contents, struct chunk_reader *reader);
void contents_deinit(struct contents *contents);

typedef void contents_visitor(void *context, uint64_t offset, const struct chunk_header *header,
                              struct cursor outline);

/* Visits the listed chunks in their order. The outlines last as long as `contents`. */
void contents_visit(const struct contents *contents, contents_visitor *visit, void *context);
