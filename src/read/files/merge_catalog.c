#include "read/files/merge_catalog.h"

#include "shm/signature.h"

#include <string.h>

/* The head that follows an entry's header, in a copy of the entry. NULL if the entry is too short for it. */
#define HEAD_OF(type, copy) ((copy)->size >= sizeof *(copy) + sizeof(type) ? (type *)((copy) + 1) : NULL)

/* How many of `claimed` items fit after a head of this size. */
static size_t items_after(const struct catalog_entry *entry, size_t head_size, size_t item_size,
                          uint32_t claimed)
{
    return min_u64(claimed, (entry->size - sizeof *entry - head_size) / item_size);
}

static struct catalog_entry *copy_entry(struct cursor entry)
{
    return memcpy(allocate_zeroed(cursor_left(&entry), 1), entry.at, cursor_left(&entry));
}

static uint32_t type_of(struct cursor entry)
{
    return ((const struct catalog_entry *)entry.at)->type;
}

void merged_catalog_deinit(struct merged_catalog *catalog)
{
    entry_pool_deinit(&catalog->entries);
    entry_pool_deinit(&catalog->shapes);
    free(catalog->ids.items);
}

/* Points to the id of the entries that are like this one, or to 0 if it is the first. */
static uint32_t *id_of_shape(struct merged_catalog *catalog, const struct catalog_entry *entry)
{
    uint32_t shape = entry_pool_add(&catalog->shapes, cursor_over(entry, entry->size));
    return ARRAY_AT(catalog->ids, shape);
}

static int add_module(struct merged_catalog *catalog, struct catalog_entry *entry,
                      struct translation *translation)
{
    struct catalog_module *module = HEAD_OF(struct catalog_module, entry);
    if (!module || items_after(entry, sizeof *module, sizeof(struct catalog_function),
                               module->function_count) < module->function_count)
        return 0;
    struct module_move move = {module->first_function, module->function_count, 0};
    module->first_function = 0;
    uint32_t *first = id_of_shape(catalog, entry);
    if (!*first) {
        /* The first id also names the module, so even one without functions takes one. */
        uint32_t ids = (uint32_t)max_u64(move.count, 1);
        if (!range_fits(catalog->functions + 1, ids, FUNCTION_ID_MASK))
            return -ERANGE;
        module->first_function = *first = catalog->functions + 1;
        catalog->functions += ids;
        entry_pool_add(&catalog->entries, cursor_over(entry, entry->size));
    }
    move.new_first = *first;
    move.count = (uint32_t)max_u64(move.count, 1);
    ARRAY_PUSH(translation->modules, move);
    return 0;
}

static int add_event(struct merged_catalog *catalog, struct catalog_entry *entry,
                     struct translation *translation)
{
    struct catalog_event *event = HEAD_OF(struct catalog_event, entry);
    if (!event || !event->id || id_map_find(&translation->events, event->id))
        return 0;
    if (event->id < FIRST_EVENT_ID) {
        entry_pool_add(&catalog->entries, cursor_over(entry, entry->size));
        return 0;
    }
    /* As within one trail, the key alone says whether two formats are the same. */
    const struct {
        struct catalog_entry entry;
        uint64_t key;
    } shape = {{sizeof shape, CATALOG_EVENT}, event->key};
    uint32_t *id = id_of_shape(catalog, &shape.entry);
    bool is_new = !*id;
    if (is_new && FIRST_EVENT_ID + catalog->events == EVENT_ID_LIMIT)
        return -ERANGE;
    *id = is_new ? FIRST_EVENT_ID + catalog->events++ : *id;
    id_map_add(&translation->events, event->id, *id);
    event->id = (uint16_t)*id;
    if (is_new)
        entry_pool_add(&catalog->entries, cursor_over(entry, entry->size));
    return 0;
}

static bool translate_image(struct catalog_entry *entry, const struct translation *translation)
{
    struct catalog_image *image = HEAD_OF(struct catalog_image, entry);
    if (!image)
        return false;
    image->id += translation->image_offset;
    struct catalog_mapping *mappings = (struct catalog_mapping *)(image + 1);
    for (size_t i = 0; i < items_after(entry, sizeof *image, sizeof *mappings, image->mapping_count); i++)
        mappings[i].module = translate_function(translation, mappings[i].module);
    return true;
}

static bool translate_steps(struct catalog_entry *entry, const struct translation *translation)
{
    struct catalog_steps *head = HEAD_OF(struct catalog_steps, entry);
    if (!head)
        return false;
    head->time = translate_time(translation, head->time);
    head->pid = translate_pid(translation, head->pid);
    struct catalog_step *steps = (struct catalog_step *)(head + 1);
    for (size_t i = 0; i < items_after(entry, sizeof *head, sizeof *steps, head->count); i++)
        steps[i].function = translate_function(translation, steps[i].function) & FUNCTION_ID_MASK;
    return true;
}

/* Returns whether to keep the entry. One of an unknown type may hold ids, and is dropped. */
static bool translate_entry(struct catalog_entry *entry, const struct translation *translation)
{
    struct catalog_crash *crash = entry->type == CATALOG_CRASH ? HEAD_OF(struct catalog_crash, entry) : NULL;
    struct catalog_results *results =
        entry->type == CATALOG_RESULTS ? HEAD_OF(struct catalog_results, entry) : NULL;
    struct catalog_signatures *signatures =
        entry->type == CATALOG_SIGNATURES ? HEAD_OF(struct catalog_signatures, entry) : NULL;
    if (crash) {
        crash->pid = translate_pid(translation, crash->pid);
        crash->tid = translate_pid(translation, crash->tid);
        return true;
    }
    if (results)
        return (results->first_function = translate_function(translation, results->first_function));
    if (signatures)
        return (signatures->first_function = translate_function(translation, signatures->first_function));
    if (entry->type == CATALOG_IMAGE)
        return translate_image(entry, translation);
    if (entry->type == CATALOG_STEPS || entry->type == CATALOG_DROPS)
        return translate_steps(entry, translation);
    return entry->type == CATALOG_NOTE || entry->type == CATALOG_PASSED_OVER || entry->type == CATALOG_PLACES;
}

static int compare_moves(const void *a, const void *b)
{
    uint32_t first = ((const struct module_move *)a)->first;
    uint32_t second = ((const struct module_move *)b)->first;
    return (first > second) - (first < second);
}

int merged_catalog_add(struct merged_catalog *catalog, const struct trace *part,
                       struct translation *translation)
{
    for (size_t i = 0; i < part->catalog.count; i++) {
        uint32_t type = type_of(part->catalog.items[i]);
        if (type != CATALOG_MODULE && type != CATALOG_EVENT)
            continue;
        AUTO_FREE struct catalog_entry *entry = copy_entry(part->catalog.items[i]);
        int result = (type == CATALOG_MODULE ? add_module : add_event)(catalog, entry, translation);
        if (result < 0)
            return result;
    }
    if (translation->modules.count)
        qsort(translation->modules.items, translation->modules.count, sizeof *translation->modules.items,
              compare_moves);
    for (size_t i = 0; i < part->catalog.count; i++) {
        if (type_of(part->catalog.items[i]) == CATALOG_MODULE)
            continue;
        AUTO_FREE struct catalog_entry *entry = copy_entry(part->catalog.items[i]);
        if (translate_entry(entry, translation))
            entry_pool_add(&catalog->entries, cursor_over(entry, entry->size));
    }
    return 0;
}

static struct cursor payload_of(struct cursor entry)
{
    cursor_take(&entry, sizeof(struct catalog_entry));
    return entry;
}

uint32_t catalog_last_image(const struct trace *part)
{
    uint32_t last = 0;
    for (size_t i = 0; i < part->catalog.count; i++) {
        struct cursor payload = payload_of(part->catalog.items[i]);
        if (type_of(part->catalog.items[i]) == CATALOG_IMAGE)
            last = (uint32_t)max_u64(last, cursor_u32(&payload));
    }
    return last;
}

bool catalog_has_counted_steps(const struct trace *part)
{
    struct steps steps = {0};
    for (size_t i = 0; i < part->catalog.count; i++)
        if (type_of(part->catalog.items[i]) == CATALOG_STEPS)
            steps_add(&steps, CATALOG_STEPS, payload_of(part->catalog.items[i]));
    bool is_found = false;
    for (size_t i = 0; i < steps.all.count; i++)
        is_found |= steps.all.items[i].level == LEVEL_COUNTED;
    steps_deinit(&steps);
    return is_found;
}
