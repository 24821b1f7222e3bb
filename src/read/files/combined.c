#include "read/files/combined.h"

#include <string.h>

/* A module's key comes from its file's inode, which differs from host to host. A build id stands in for it.
 */
#define MODULE_KEY_END (sizeof(struct catalog_entry) + sizeof(uint64_t))

void combined_init(struct trace *trace, struct combined_source *combined, struct source_operations operations,
                   struct trace **parts, size_t count)
{
    combined->operations = operations;
    combined->source = source_make(&combined->operations, 0);
    trace_init(trace, parts[0]->name, &combined->source);
    bool is_identified = true;
    for (size_t i = 0; i < count; i++) {
        const struct trace_source *source = parts[i]->source;
        ARRAY_PUSH(trace->parts, parts[i]);
        combined->source.bytes += source->bytes;
        combined->seeks_slowly |= combined_of(parts[i]) && combined_of(parts[i])->seeks_slowly;
        source_note_damage(&combined->source, source->first_damage);
        is_identified &= !digests_are_equal(&source->identity, &(struct digest){0});
        digest_add(&combined->source.identity, &source->identity, sizeof source->identity);
    }
    if (!is_identified)
        combined->source.identity = (struct digest){0};
    combined->parts = trace->parts.items;
}

void combined_read_piece(struct trace *part, struct piece_reader *reader, struct stream_piece *piece)
{
    if (!reader->next(reader, piece))
        *piece = (struct stream_piece){0};
    if (!piece->columns)
        source_note_damage(part->source, piece->offset);
}

void combined_add_remark(struct trace *trace, const char *remark)
{
    for (size_t i = 0; i < trace->remarks.count; i++)
        if (strcmp(trace->remarks.items[i], remark) == 0)
            return;
    ARRAY_PUSH(trace->remarks, string_copy(remark));
}

void entry_pool_deinit(struct entry_pool *pool)
{
    for (size_t i = 0; i < pool->entries.count; i++)
        free((void *)pool->entries.items[i].at);
    free(pool->entries.items);
    id_map_deinit(&pool->by_hash);
}

/* The part of an entry, after its header, that says whether it is the same as another. */
static struct cursor essence_of(struct cursor entry)
{
    struct cursor rest = entry;
    struct catalog_entry head;
    struct catalog_module module;
    cursor_read(&rest, sizeof head, &head);
    bool has_build_id =
        head.type == CATALOG_MODULE && cursor_read(&rest, sizeof module, &module) && module.build_id_bytes;
    cursor_take(&entry, has_build_id ? MODULE_KEY_END : sizeof head);
    return entry;
}

static bool are_same_entry(struct cursor a, struct cursor b)
{
    size_t size = cursor_left(&a);
    size_t skipped = (size_t)(essence_of(a).at - a.at);
    return size == cursor_left(&b) && memcmp(a.at, b.at, sizeof(struct catalog_entry)) == 0 &&
           memcmp(a.at + skipped, b.at + skipped, size - skipped) == 0;
}

uint32_t entry_pool_add(struct entry_pool *pool, struct cursor entry)
{
    struct digest digest = {0};
    struct cursor essence = essence_of(entry);
    digest_add(&digest, essence.at, cursor_left(&essence));
    uint32_t hash = (uint32_t)hash_bytes(HASH_SEED, &digest, sizeof digest) | 1;
    for (const struct id_map_cell *cell; (cell = id_map_find(&pool->by_hash, hash)); hash += 2)
        if (are_same_entry(pool->entries.items[cell->value], entry))
            return cell->value;
    size_t size = cursor_left(&entry);
    id_map_add(&pool->by_hash, hash, (uint32_t)pool->entries.count);
    ARRAY_PUSH(pool->entries, cursor_over(memcpy(allocate_zeroed(size, 1), entry.at, size), size));
    return (uint32_t)pool->entries.count - 1;
}

void entry_pool_absorb(struct entry_pool *pool, struct trace *trace)
{
    AUTO_FREE struct cursor *blocks = trace->catalog.items;
    size_t count = trace->catalog.count;
    memset(&trace->catalog, 0, sizeof trace->catalog);
    for (size_t i = 0; i < count; i++) {
        uint32_t type;
        for (struct cursor entry; catalog_next_entry(&blocks[i], &type, &entry);) {
            uint32_t number = entry_pool_add(pool, entry);
            ARRAY_PUSH(trace->catalog, pool->entries.items[number]);
        }
    }
    symbols_deinit(&trace->symbols);
    trace->symbols = (struct symbols){0};
}

static void forget_catalogs(struct trace *trace)
{
    trace->catalog.count = 0;
    for (size_t i = 0; i < trace->parts.count; i++)
        forget_catalogs(trace->parts.items[i]);
}

/* A malformed entry has been reported as damage in its own file. */
void catalog_install(struct trace *trace)
{
    size_t size = 0;
    for (size_t i = 0; i < trace->catalog.count; i++)
        size += cursor_left(&trace->catalog.items[i]);
    uint8_t *entries = allocate_zeroed(size, 1);
    uint8_t *end = entries;
    for (size_t i = 0; i < trace->catalog.count; i++)
        end = mempcpy(end, trace->catalog.items[i].at, cursor_left(&trace->catalog.items[i]));
    forget_catalogs(trace);
    trace_describe(trace, CHUNK_CATALOG, entries, size);
    symbols_finish(&trace->symbols);
}
