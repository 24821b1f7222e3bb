#include "read/symbols.h"

#include "base/text.h"
#include "elf/names/short_names.h"
#include "read/late_names.h"
#include "ring/record.h"

#include <errno.h>
#include <string.h>

/* The aliases that follow the string at `offset`. NULL if there are none, or if their list has no end. */
static const char *aliases_after(const struct symbol_module *module, size_t offset)
{
    const char *end = module->strings + module->string_bytes;
    const char *mark = module->strings + offset + strlen(module->strings + offset) + 1;
    if (mark == end || *mark != ALIAS_MARK || !mark[1])
        return NULL;
    const char *alias = mark + 1;
    while (alias < end && *alias)
        alias += strlen(alias) + 1;
    return alias < end ? mark + 1 : NULL;
}

static bool add_module(struct symbols *symbols, struct cursor payload)
{
    struct symbol_module module = {0};
    cursor_read(&payload, sizeof module.head, &module.head);
    module.functions = cursor_take(&payload, module.head.function_count * sizeof *module.functions);
    module.strings = (const char *)payload.at;
    module.string_bytes = cursor_left(&payload);
    if (payload.failed || module.head.path >= module.string_bytes ||
        module.strings[module.string_bytes - 1] || !module.head.first_function ||
        !range_fits(module.head.first_function, module.head.function_count, FUNCTION_ID_MASK))
        return false;
    char name[MODULE_NAME_BYTES];
    module_name(module.strings + module.head.path, name);
    const char *run_as = aliases_after(&module, module.head.path);
    module.file_name = run_as ? string_copy(name) : NULL;
    if (run_as)
        module_name(run_as, name);
    module.name = string_copy(name);
    ARRAY_PUSH(symbols->modules, module);
    return true;
}

static bool add_image(struct symbols *symbols, struct cursor payload)
{
    struct catalog_image head;
    cursor_read(&payload, sizeof head, &head);
    const struct catalog_mapping *mappings = cursor_take(&payload, head.mapping_count * sizeof *mappings);
    if (payload.failed || !head.id || id_map_find(&symbols->image_places, head.id))
        return false;
    id_map_add(&symbols->image_places, head.id, (uint32_t)symbols->images.count);
    ARRAY_PUSH(symbols->images, (struct symbol_image){mappings, head.mapping_count});
    return true;
}

static bool add_note(struct symbols *symbols, struct cursor payload)
{
    if (!memchr(payload.at, '\0', cursor_left(&payload)))
        return false;
    ARRAY_PUSH(symbols->notes, (char *)payload.at);
    return true;
}

/* Fails the cursor if the string has no end. */
static const char *take_string(struct cursor *payload)
{
    return cursor_take(payload, strnlen((const char *)payload->at, cursor_left(payload)) + 1);
}

static bool add_passed_over(struct symbols *symbols, struct cursor payload)
{
    struct passed_over module;
    cursor_read(&payload, sizeof module.head, &module.head);
    module.name = take_string(&payload);
    module.path = take_string(&payload);
    if (!payload.failed)
        ARRAY_PUSH(symbols->passed_over, module);
    return !payload.failed;
}

static bool add_crash(struct symbols *symbols, struct cursor payload)
{
    struct crash crash;
    cursor_read(&payload, sizeof crash.head, &crash.head);
    crash.text = take_string(&payload);
    if (!payload.failed)
        ARRAY_PUSH(symbols->crashes, crash);
    return !payload.failed;
}

static bool add_results(struct symbols *symbols, struct cursor payload)
{
    const struct catalog_results *head = cursor_take(&payload, sizeof *head);
    if (!head || head->count > cursor_left(&payload))
        return false;
    ARRAY_PUSH(symbols->results, head);
    return true;
}

const uint8_t *symbols_result_type(const struct symbols *symbols, uint32_t function)
{
    for (size_t i = 0; i < symbols->results.count; i++) {
        const struct catalog_results *head = symbols->results.items[i];
        if (function - head->first_function < head->count)
            return (const uint8_t *)(head + 1) + (function - head->first_function);
    }
    return NULL;
}

static bool add_event(struct symbols *symbols, struct cursor payload)
{
    struct event_format format;
    if (event_format_open(&format, payload) < 0 || !format.head->id)
        return false;
    if (!symbols_event(symbols, format.head->id)) {
        id_map_add(&symbols->event_places, format.head->id, (uint32_t)symbols->events.count);
        AUTO_FREE char *name = string_format("%.*s", NAME_MAX_BYTES / 4, format.name);
        ARRAY_PUSH(symbols->events, (struct event_type){.format = format, .label = text_escape(name)});
    }
    return true;
}

void symbols_add_format(struct symbols *symbols, const struct event_format *format)
{
    for (size_t i = 0; i < symbols->events.count; i++)
        if (symbols->events.items[i].format.head->key == format->head->key)
            return;
    struct event_type type = {.label = text_escape(format->name)};
    void *copy = memcpy(allocate_zeroed(format->size, 1), format->head, format->size);
    ARRAY_PUSH(symbols->blocks, copy);
    event_format_open(&type.format, cursor_over(copy, format->size));
    ARRAY_PUSH(symbols->events, type);
}

uint16_t symbols_builtin_id(const struct symbols *symbols, enum builtin_event event)
{
    for (size_t i = 0; i < symbols->events.count; i++)
        if (event_is(&symbols->events.items[i].format, event))
            return symbols->events.items[i].format.head->id;
    return 0;
}

int symbols_add(struct symbols *symbols, void *entries, size_t size)
{
    ARRAY_PUSH(symbols->blocks, entries);
    symbols->catalog_bytes += size;
    struct cursor all = cursor_over(entries, size);
    bool sound = true;
    uint32_t type;
    for (struct cursor payload; catalog_next(&all, &type, &payload);) {
        if (type == CATALOG_MODULE)
            sound &= add_module(symbols, payload);
        else if (type == CATALOG_IMAGE)
            sound &= add_image(symbols, payload);
        else if (type == CATALOG_NOTE)
            sound &= add_note(symbols, payload);
        else if (type == CATALOG_EVENT)
            sound &= add_event(symbols, payload);
        else if (type == CATALOG_RESULTS)
            sound &= add_results(symbols, payload);
        else if (type == CATALOG_SIGNATURES)
            sound &= signatures_add(&symbols->signatures, payload);
        else if (type == CATALOG_STEPS || type == CATALOG_DROPS)
            sound &= steps_add(&symbols->steps, type, payload);
        else if (type == CATALOG_PASSED_OVER)
            sound &= add_passed_over(symbols, payload);
        else if (type == CATALOG_CRASH)
            sound &= add_crash(symbols, payload);
        else if (type == CATALOG_PLACES)
            sound &= places_load(&symbols->places, payload);
    }
    return sound && !cursor_left(&all) ? 0 : -EBADMSG;
}

static int compare_modules(const void *a, const void *b)
{
    uint32_t first = ((const struct symbol_module *)a)->head.first_function;
    uint32_t second = ((const struct symbol_module *)b)->head.first_function;
    return (first > second) - (first < second);
}

void symbols_finish(struct symbols *symbols)
{
    if (symbols->modules.count)
        qsort(symbols->modules.items, symbols->modules.count, sizeof *symbols->modules.items,
              compare_modules);
    symbols->id_limit = 1;
    for (size_t i = 0; i < symbols->modules.count; i++) {
        const struct catalog_module *head = &symbols->modules.items[i].head;
        symbols->id_limit = (uint32_t)max_u64(symbols->id_limit, head->first_function + head->function_count);
    }
    free(symbols->labels);
    symbols->labels = allocate_zeroed(symbols->id_limit, sizeof *symbols->labels);
    static const char unknown[] = "<unknown>";
    symbols->labels[0] = (struct label){(char *)unknown, sizeof unknown - 1, sizeof unknown - 1};
    late_names_apply(symbols);
}

size_t symbols_load(struct symbols *symbols, struct trail *trail)
{
    struct cursor entries = trail_catalog(trail);
    size_t total = cursor_left(&entries);
    uint8_t *copy = allocate_zeroed(total, 1);
    size_t size = 0;
    bool is_whole = true;
    uint32_t type;
    for (struct cursor payload; catalog_next(&entries, &type, &payload);) {
        size_t bytes = sizeof(struct catalog_entry) + cursor_left(&payload);
        if (type != CATALOG_UNFINISHED)
            memcpy(copy + size, payload.end - bytes, bytes);
        size += type != CATALOG_UNFINISHED ? bytes : 0;
        is_whole &= type != CATALOG_UNFINISHED;
    }
    symbols_add(symbols, copy, size);
    symbols_finish(symbols);
    return is_whole ? total : 0;
}

void symbols_deinit(struct symbols *symbols)
{
    for (size_t i = 0; i < symbols->blocks.count; i++)
        free(symbols->blocks.items[i]);
    for (size_t i = 0; i < symbols->modules.count; i++) {
        free(symbols->modules.items[i].name);
        free(symbols->modules.items[i].file_name);
    }
    for (size_t i = 0; i < symbols->events.count; i++)
        event_type_deinit(&symbols->events.items[i]);
    free(symbols->events.items);
    id_map_deinit(&symbols->event_places);
    free(symbols->blocks.items);
    free(symbols->modules.items);
    free(symbols->images.items);
    free(symbols->notes.items);
    steps_deinit(&symbols->steps);
    free(symbols->results.items);
    signatures_deinit(&symbols->signatures);
    free(symbols->passed_over.items);
    free(symbols->crashes.items);
    if (symbols->finder)
        symbols->finder->destroy(symbols->finder);
    places_deinit(&symbols->places);
    free(symbols->labels);
    id_map_deinit(&symbols->image_places);
}

/* The last module whose ids start at or before `id`. */
static const struct symbol_module *module_from(const struct symbols *symbols, uint32_t id)
{
    size_t after = 0;
    for (size_t end = symbols->modules.count; after < end;) {
        size_t middle = after + (end - after) / 2;
        if (symbols->modules.items[middle].head.first_function <= id)
            after = middle + 1;
        else
            end = middle;
    }
    return after ? &symbols->modules.items[after - 1] : NULL;
}

const struct symbol_module *symbols_module_of(const struct symbols *symbols, uint32_t function)
{
    const struct symbol_module *module = module_from(symbols, function);
    return module && function - module->head.first_function < module->head.function_count ? module : NULL;
}

bool symbols_name(const struct symbols *symbols, uint32_t function, struct function_name *name)
{
    const struct symbol_module *module = symbols_module_of(symbols, function);
    if (!module)
        return false;
    const struct catalog_function *entry = &module->functions[function - module->head.first_function];
    const char *symbol =
        entry->name && entry->name < module->string_bytes ? module->strings + entry->name : NULL;
    const struct code_place *late = module_late_name(symbols, module, (size_t)(entry - module->functions));
    function_name_init(name, late ? late->symbol : symbol, module->name, entry->address);
    name->aliases = symbol ? aliases_after(module, entry->name) : NULL;
    if (late)
        name->aliases = late->aliases;
    name->module_alias = module->file_name;
    return true;
}

bool symbols_traces_aliases(const struct symbols *symbols, uint32_t function)
{
    const struct symbol_module *module = symbols_module_of(symbols, function);
    if (!module)
        return false;
    const struct catalog_function *entry = &module->functions[function - module->head.first_function];
    const struct code_place *late = module_late_name(symbols, module, (size_t)(entry - module->functions));
    if (late)
        return entry->traceable && late->aliases;
    return entry->traceable && entry->name && entry->name < module->string_bytes &&
           aliases_after(module, entry->name);
}

static void forget_labels(struct symbols *symbols)
{
    memset(symbols->labels + 1, 0, (symbols->id_limit - 1) * sizeof *symbols->labels);
}

void symbols_pair_builds(struct symbols *earlier, struct symbols *later)
{
    earlier->pairs_builds = later->pairs_builds = true;
    earlier->later_build = later;
    forget_labels(earlier);
    forget_labels(later);
}

static bool is_same_build(const struct catalog_module *a, const struct catalog_module *b)
{
    if (!a->build_id_bytes || !b->build_id_bytes)
        return a->key && a->key == b->key;
    return memcmp(a->build_id, b->build_id, sizeof a->build_id) == 0;
}

/* Whether an address in this module means another function in some module of that name that came later. */
static bool was_rebuilt(const struct symbols *symbols, const struct symbol_module *module)
{
    for (size_t i = 0; symbols->later_build && i < symbols->later_build->modules.count; i++) {
        const struct symbol_module *other = &symbols->later_build->modules.items[i];
        if (strcmp(other->name, module->name) == 0 && !is_same_build(&module->head, &other->head))
            return true;
    }
    return false;
}

static void drop_numbered_suffixes(struct function_name *name)
{
    struct span suffix = function_name_suffix(name);
    char *start = name->text + name->stem_length;
    name->suffix_length = suffix_without(suffix, SUFFIX_RENAMES | SUFFIX_COPIES, start);
    const char *tag = start + suffix.length;
    memmove(start + name->suffix_length, tag, strlen(tag) + 1);
}

/* `place` goes in brackets after the name, and may be NULL. */
static char *label_text(const struct function_name *name, const char *place, uint32_t *name_length)
{
    char *text = text_escape(name->text);
    *name_length = (uint32_t)strlen(text);
    if (!place)
        return text;
    AUTO_FREE char *bare = text;
    AUTO_FREE char *safe = text_escape(place);
    return string_format("%s [%s]", bare, safe);
}

const struct label *symbols_make_label(struct symbols *symbols, uint32_t function)
{
    struct function_name name;
    if (!symbols_name(symbols, function, &name))
        return &symbols->labels[0];
    struct label *label = &symbols->labels[function];
    const struct symbol_module *module = symbols_module_of(symbols, function);
    const char *place = NULL;
    /* A kernel's log has a bare address for a function that it cannot name. */
    if ((!name.symbol || span_starts_with(span_of(name.symbol), "0x")) && was_rebuilt(symbols, module)) {
        place = EARLIER_BUILD;
        symbols->has_unpaired = true;
    } else if (name.symbol && (name.library[0] || !(module->head.flags & MODULE_IS_PROGRAM))) {
        place = name.module;
    }
    if (symbols->pairs_builds)
        drop_numbered_suffixes(&name);
    label->text = label_text(&name, place, &label->name_length);
    label->length = (uint32_t)strlen(label->text);
    ARRAY_PUSH(symbols->blocks, label->text);
    return label;
}

static struct symbol_image image_numbered(const struct symbols *symbols, uint32_t image)
{
    const struct id_map_cell *place = id_map_find(&symbols->image_places, image);
    return place ? symbols->images.items[place->value] : (struct symbol_image){0};
}

/* The size of a function that was recorded without a symbol may include the padding after it. */
static uint32_t size_of(const struct symbols *symbols, const struct symbol_module *module, size_t at)
{
    const struct code_place *late = module_late_name(symbols, module, at);
    return late && late->size ? late->size : module->functions[at].size;
}

static void locate_in_module(const struct symbols *symbols, const struct symbol_module *module,
                             uint64_t linked, struct location *location)
{
    size_t after = 0;
    for (size_t end = module->head.function_count; after < end;) {
        size_t middle = after + (end - after) / 2;
        if (module->functions[middle].address < linked)
            after = middle + 1;
        else
            end = middle;
    }
    location->module = module->name;
    location->offset = linked;
    location->in = module;
    location->linked = linked - 1;
    const struct catalog_function *function = after ? &module->functions[after - 1] : NULL;
    if (function && linked - function->address <= size_of(symbols, module, after - 1)) {
        location->function = module->head.first_function + (uint32_t)after - 1;
        location->offset = linked - function->address;
        location->size = size_of(symbols, module, after - 1);
        location->has_name = module_function_has_name(module, after - 1);
    }
}

struct location symbols_locate_caller(const struct symbols *symbols, uint32_t image, uint64_t return_address)
{
    struct location location = {.address = return_address, .is_return = true};
    struct symbol_image found = image_numbered(symbols, image);
    for (size_t i = 0; i < found.count; i++) {
        const struct catalog_mapping *mapping = &found.mappings[i];
        if (return_address <= mapping->start || return_address > mapping->end)
            continue;
        const struct symbol_module *module = module_from(symbols, mapping->module);
        if (module && module->head.first_function == mapping->module)
            locate_in_module(symbols, module, return_address - mapping->bias, &location);
        break;
    }
    return location;
}

struct location symbols_locate_function(const struct symbols *symbols, uint32_t image, uint32_t function)
{
    const struct symbol_module *module = symbols_module_of(symbols, function);
    if (!module)
        return (struct location){0};
    const struct catalog_function *entry = &module->functions[function - module->head.first_function];
    struct location location = {.module = module->name,
                                .function = function,
                                .size = size_of(symbols, module, (size_t)(entry - module->functions))};
    struct symbol_image found = image_numbered(symbols, image);
    for (size_t i = 0; i < found.count; i++)
        if (found.mappings[i].module == module->head.first_function)
            location.address = found.mappings[i].bias + entry->address;
    return location;
}

struct location symbols_locate_code(const struct symbols *symbols, uint32_t image, uint64_t address)
{
    struct location location = symbols_locate_caller(symbols, image, address + 1);
    location.address = address;
    location.offset -= location.module != NULL;
    location.is_return = false;
    location.is_start = location.function && !location.offset;
    return location;
}
