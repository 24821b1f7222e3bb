#include "format/contents.h"

#include "base/io.h"

#include <string.h>

#define SEARCH_WINDOW (256 * KB)
/* No writer's lists unpack to more than this many times the size of the file. */
#define MOST_GROWTH 4

/* Searches back from the end of the file. Returns the offset of the last whole Contents chunk, or 0. */
static uint64_t find_last(const struct chunk_reader *reader)
{
    const struct chunk_header pattern = {.mark = CHUNK_MARK, .type = CHUNK_CONTENTS};
    const size_t pattern_bytes = offsetof(struct chunk_header, stored_bytes);
    AUTO_FREE uint8_t *window = allocate_zeroed(SEARCH_WINDOW, 1);
    uint64_t found = 0;
    for (uint64_t end = reader->size;
         !found && end > pattern_bytes && reader->size - end < 2 * CONTENTS_MOST_SPAN;) {
        uint64_t start = excess_over(end, SEARCH_WINDOW);
        if (read_all_at(reader->fd, start, end - start, window) < 0)
            return 0;
        for (const uint8_t *at = window;
             (at = memmem(at, end - start - (size_t)(at - window), &pattern, pattern_bytes)); at++) {
            struct chunk_header header;
            uint64_t offset = start + (uint64_t)(at - window);
            found = chunk_is_at(reader, offset, &header) ? offset : found;
        }
        end = start + pattern_bytes - 1;
    }
    return found;
}

/* Returns the offset at which the listed chunks end, or 0 if the list is malformed. `visit` may be NULL. */
static uint64_t visit_list(const struct contents_list *list, contents_visitor *visit, void *context)
{
    struct cursor entries = cursor_over(list->payload, list->size);
    cursor_take(&entries, sizeof(struct contents_head));
    uint64_t offset = list->first_offset;
    for (struct contents_entry entry; cursor_left(&entries);
         offset += sizeof entry.header + entry.header.stored_bytes) {
        cursor_read(&entries, sizeof entry, &entry);
        const uint8_t *outline = cursor_take(&entries, entry.outline_bytes);
        if (entries.failed || !chunk_has_sound_sizes(&entry.header))
            return 0;
        if (visit)
            visit(context, offset, &entry.header, cursor_over(outline, entry.outline_bytes));
    }
    return offset;
}

/* Adds the list of the chunk at `*offset`, and moves that to the chunk before. `room` is in bytes. */
static bool read_list(struct contents *contents, struct chunk_reader *reader, uint64_t *offset,
                      uint64_t *room)
{
    struct chunk_header header;
    struct contents_head head;
    if (!chunk_is_at(reader, *offset, &header) || header.type != CHUNK_CONTENTS ||
        header.raw_bytes < sizeof head || header.raw_bytes > *room)
        return false;
    *room -= header.raw_bytes;
    ARRAY_PUSH(contents->lists,
               (struct contents_list){sizeof(struct file_header), allocate_zeroed(header.raw_bytes, 1),
                                      header.raw_bytes});
    struct contents_list *list = &contents->lists.items[contents->lists.count - 1];
    if (chunk_unpack(reader, *offset, &header, list->payload) < 0)
        return false;
    contents->end = max_u64(contents->end, *offset + sizeof header + header.stored_bytes);
    memcpy(&head, list->payload, sizeof head);
    if (head.offset != *offset || head.previous >= head.offset ||
        (head.previous && !chunk_is_at(reader, head.previous, &header)))
        return false;
    if (head.previous)
        list->first_offset = head.previous + sizeof header + header.stored_bytes;
    *offset = head.previous;
    return visit_list(list, NULL, NULL) == head.offset;
}

void contents_init(struct contents *contents, struct chunk_reader *reader)
{
    *contents = (struct contents){0};
    uint64_t room = MOST_GROWTH * reader->size;
    for (uint64_t offset = reader->version > 1 ? find_last(reader) : 0; offset;) {
        if (!read_list(contents, reader, &offset, &room)) {
            contents_deinit(contents);
            return;
        }
    }
}

void contents_deinit(struct contents *contents)
{
    for (size_t i = 0; i < contents->lists.count; i++)
        free(contents->lists.items[i].payload);
    free(contents->lists.items);
    *contents = (struct contents){0};
}

void contents_visit(const struct contents *contents, contents_visitor *visit, void *context)
{
    for (size_t i = contents->lists.count; i-- > 0;)
        visit_list(&contents->lists.items[i], visit, context);
}
