#include "ring/ring_copy.h"

#include "ring/record.h"

#include <string.h>

void ring_copy(const struct ring *from, const struct ring *to, struct ring_piece *piece)
{
    struct stream_cursor *cursor = to->cursor;
    cursor->records_read = LOAD(from->cursor->records_read);
    cursor->records_cleared = LOAD(from->cursor->records_cleared);
    cursor->records_consumed = LOAD(from->cursor->records_consumed);
    cursor->dropped_cleared = LOAD(from->cursor->dropped_cleared);
    cursor->dropped = LOAD(from->cursor->dropped);
    uint64_t last = ring_newest(from);
    uint32_t room = ring_usable_subs(to);
    struct ring_reader reader = {
        .ring = *from, .finished = max_u64(LOAD(from->cursor->consumed), excess_over(last, from->sub_count))};
    while (reader.finished < last &&
           ring_subs_through(from, last) - ring_subs_through(from, reader.finished) > room)
        reader.finished++;
    for (uint64_t number = 1; number <= room && ring_read(&reader, last, piece); number++) {
        uint64_t opening = ring_opening(to, number);
        struct sub_buffer *sub = ring_current(to, opening);
        /* If a sub-buffer is too large, only its sync record is kept, so that readers learn of the loss. */
        bool fits = sizeof *sub + piece->size < to->sub_bytes;
        uint32_t size = fits ? piece->size : sizeof(struct sync_record);
        memcpy(sub + 1, piece->bytes, size);
        cursor->commit = commit_advance(opening, (uint32_t)sizeof *sub + size, fits ? piece->records : 0);
        *sub = (struct sub_buffer){number, piece->first_record + (fits ? 0 : piece->records), cursor->commit};
    }
}
