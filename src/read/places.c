#include "read/places.h"

#include "elf/names/names.h"

#include <string.h>

void places_deinit(struct places *places)
{
    for (size_t i = 0; i < places->all.count; i++)
        free(places->all.items[i].name);
    name_table_deinit(&places->build_ids);
    free(places->builds.items);
    free(places->all.items);
    id_map_deinit(&places->by_hash);
}

uint32_t places_build(struct places *places, const uint8_t *id, size_t size)
{
    if (!size || size > BUILD_ID_MAX_BYTES)
        return 0;
    struct build_id text = build_id_of(id, size);
    uint32_t number = name_table_number(&places->build_ids, span_of(text.digits));
    if (number == places->builds.count) {
        ARRAY_PUSH(places->builds, (struct catalog_places){.build_id_bytes = (uint32_t)size});
        memcpy(places->builds.items[number].build_id, id, size);
    }
    return number + 1;
}

/* Leaves `hash` at the key that the place has, or would get. */
static struct code_place *search(const struct places *places, uint32_t build, uint64_t address,
                                 uint32_t *hash)
{
    *hash = (uint32_t)((address + ((uint64_t)build << 40)) * UINT64_C(0x9e3779b97f4a7c15) >> 32) | 1;
    for (const struct id_map_cell *cell; (cell = id_map_find(&places->by_hash, *hash)); *hash += 2) {
        struct code_place *place = &places->all.items[cell->value];
        if (place->address == address && place->build == build)
            return place;
    }
    return NULL;
}

struct code_place *places_find(const struct places *places, uint32_t build, uint64_t address)
{
    return search(places, build, address, &(uint32_t){0});
}

struct code_place *places_add(struct places *places, uint32_t build, uint64_t address)
{
    uint32_t hash;
    struct code_place *place = search(places, build, address, &hash);
    if (place)
        return place;
    id_map_add(&places->by_hash, hash, (uint32_t)places->all.count);
    ARRAY_PUSH(places->all, (struct code_place){.address = address, .build = build});
    return &places->all.items[places->all.count - 1];
}

void place_learn(struct code_place *place, const struct code_place *from, unsigned facts)
{
    facts &= ~(unsigned)place->facts & (PLACE_SYMBOL | PLACE_LINE);
    if (facts & PLACE_SYMBOL) {
        place->symbol = from->symbol;
        place->aliases = from->aliases;
        place->offset = from->offset;
        place->size = from->size;
    }
    if (facts & PLACE_LINE) {
        place->path = from->path;
        place->directory_bytes = from->directory_bytes;
        place->line = from->line;
    }
    place->facts |= facts;
}

static const char *text_at(struct cursor strings, uint32_t offset)
{
    return offset && offset < cursor_left(&strings) && strings.at[offset] ? (const char *)strings.at + offset
                                                                          : NULL;
}

bool places_load(struct places *places, struct cursor payload)
{
    struct catalog_places head;
    cursor_read(&payload, sizeof head, &head);
    const struct catalog_place *entries = cursor_take(&payload, head.count * sizeof *entries);
    /* With two NULs at the end, every text ends, and so does every list of aliases. */
    if (payload.failed || cursor_left(&payload) < 2 || payload.end[-1] || payload.end[-2])
        return false;
    uint32_t build = places_build(places, head.build_id, head.build_id_bytes);
    for (const struct catalog_place *entry = entries; build && entry < entries + head.count; entry++) {
        struct code_place *place = places_add(places, build, entry->address);
        place_learn(place,
                    &(struct code_place){.symbol = text_at(payload, entry->symbol),
                                         .aliases = text_at(payload, entry->aliases),
                                         .offset = entry->offset,
                                         .size = entry->size,
                                         .path = text_at(payload, entry->path),
                                         .directory_bytes = entry->directory_bytes,
                                         .line = entry->line},
                    entry->facts);
        place->saved = place->facts;
    }
    return build;
}

typedef ARRAY(char) byte_list;

/* Returns where the bytes start. */
static uint32_t append(byte_list *list, const void *bytes, size_t size)
{
    ARRAY_RESERVE(*list, list->count + size);
    if (size)
        memcpy(list->items + list->count, bytes, size);
    list->count += size;
    return (uint32_t)(list->count - size);
}

struct entry_builder {
    byte_list places;
    byte_list strings;
    struct name_table texts;
    ARRAY(uint32_t) offsets; /* by a text's number */
};

static uint32_t add_text(struct entry_builder *builder, const char *text)
{
    if (!text)
        return 0;
    uint32_t number = name_table_number(&builder->texts, span_of(text));
    if (number == builder->offsets.count)
        ARRAY_PUSH(builder->offsets, append(&builder->strings, text, strlen(text) + 1));
    return builder->offsets.items[number];
}

static void add_place(struct entry_builder *builder, const struct code_place *place)
{
    struct code_place fresh = {0};
    place_learn(&fresh, place, place->facts & ~(unsigned)place->saved);
    if (!fresh.facts)
        return;
    if (!builder->strings.count)
        append(&builder->strings, "", 1);
    struct catalog_place entry = {.address = place->address,
                                  .facts = fresh.facts,
                                  .offset = fresh.offset,
                                  .size = fresh.size,
                                  .directory_bytes = fresh.directory_bytes,
                                  .line = fresh.line};
    entry.symbol = add_text(builder, fresh.symbol);
    entry.path = add_text(builder, fresh.path);
    if (fresh.aliases)
        entry.aliases = append(&builder->strings, fresh.aliases, aliases_size(fresh.aliases));
    append(&builder->places, &entry, sizeof entry);
}

static void add_entry(byte_list *entries, struct catalog_places head, struct entry_builder *builder)
{
    static const char zeros[CATALOG_ALIGN];
    append(&builder->strings, zeros, CATALOG_ALIGN - builder->strings.count % CATALOG_ALIGN);
    head.count = (uint32_t)(builder->places.count / sizeof(struct catalog_place));
    size_t size = sizeof(struct catalog_entry) + sizeof head + builder->places.count + builder->strings.count;
    append(entries, &(struct catalog_entry){(uint32_t)size, CATALOG_PLACES}, sizeof(struct catalog_entry));
    append(entries, &head, sizeof head);
    append(entries, builder->places.items, builder->places.count);
    append(entries, builder->strings.items, builder->strings.count);
}

void *places_unsaved(const struct places *places, size_t *size)
{
    AUTO_FREE struct entry_builder *builders = allocate_zeroed(places->builds.count, sizeof *builders);
    for (size_t i = 0; i < places->all.count; i++)
        add_place(&builders[places->all.items[i].build - 1], &places->all.items[i]);
    byte_list entries = {0};
    for (size_t i = 0; i < places->builds.count; i++) {
        if (builders[i].places.count)
            add_entry(&entries, places->builds.items[i], &builders[i]);
        free(builders[i].places.items);
        free(builders[i].strings.items);
        free(builders[i].offsets.items);
        name_table_deinit(&builders[i].texts);
    }
    *size = entries.count;
    return entries.items;
}
