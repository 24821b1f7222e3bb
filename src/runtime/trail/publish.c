#include "runtime/trail/publish.h"

#include "elf/debug/debug_file.h"
#include "runtime/core/process.h"
#include "runtime/core/runtime.h"
#include "runtime/patch/module_file.h"

#include <errno.h>
#include <stdarg.h>
#include <stdio.h>
#include <string.h>

#define NOTE_MAX_BYTES 1024

/* A stripped copy has the same build id but other functions, so the size counts too. */
static uint64_t module_key(const char *path, const struct elf_file *file, struct cursor build_id)
{
    const struct stat *status = &file->status;
    uint64_t hash = hash_bytes(HASH_SEED, &status->st_size, sizeof status->st_size);
    hash = hash_bytes(hash, path, strlen(path));
    if (cursor_left(&build_id))
        return hash_bytes(hash, build_id.at, cursor_left(&build_id));
    hash = hash_bytes(hash, &status->st_ino, sizeof status->st_ino);
    return hash_bytes(hash, &status->st_mtim, sizeof status->st_mtim);
}

static bool ids_fit(uint32_t first, size_t count)
{
    return first && range_fits(first, count, FUNCTION_ID_MASK);
}

static uint32_t find_module(uint64_t key, size_t function_count)
{
    struct cursor entries = trail_catalog(&runtime.trail);
    uint32_t type;
    for (struct cursor payload; catalog_next(&entries, &type, &payload);) {
        struct catalog_module module;
        if (type == CATALOG_MODULE && cursor_read(&payload, sizeof module, &module) && module.key == key &&
            module.function_count == function_count && ids_fit(module.first_function, function_count))
            return module.first_function;
    }
    return 0;
}

/* A module takes one id more than it needs, so that one without functions has an id of its own too. */
static uint32_t take_ids(size_t count)
{
    uint32_t first = FETCH_ADD(runtime.trail.header->functions_named, (uint32_t)count + 1) + 1;
    if (ids_fit(first, count))
        return first;
    runtime_count(LOSS_CATALOG_FULL, 1);
    return 0;
}

static size_t name_size(const char *name, const char *aliases)
{
    return strlen(name) + 1 + (aliases ? 1 + aliases_size(aliases) : 0);
}

static uint32_t add_name(char *strings, size_t *used, const char *name, const char *aliases)
{
    size_t start = *used;
    size_t size = strlen(name) + 1;
    memcpy(strings + start, name, size);
    *used += size;
    if (aliases) {
        strings[(*used)++] = ALIAS_MARK;
        memcpy(strings + *used, aliases, size = aliases_size(aliases));
        *used += size;
    }
    return (uint32_t)start;
}

uint32_t publish_module(const char *path, bool is_program, const struct elf_file *file,
                        const struct function_list *functions)
{
    struct cursor build_id = elf_build_id(file, NULL);
    uint64_t key = module_key(path, file, build_id);
    /* With other settings, or a debug file, the same file has other functions. */
    key = hash_bytes(key, (size_t[]){functions->sites, functions->debug_file.size}, 2 * sizeof(size_t));
    const char *run_as = is_program ? module_file_run_as() : NULL;
    key = hash_bytes(key, run_as, aliases_size(run_as));
    char room[SYMBOL_ROOM_BYTES];
    uint32_t first = find_module(key, functions->count);
    if (first)
        return first;

    if (functions->debug_data_failure)
        publish_note(DEBUG_DATA_UNREAD, path, debug_data_reason(functions->debug_data_failure));
    size_t string_bytes = 1 + name_size(path, run_as);
    for (size_t i = 0; i < functions->count; i++) {
        const struct function *function = &functions->items[i];
        function_list_fetch_name_ahead(functions, i);
        string_bytes += function->name ? name_size(function_symbol(function, room), function->aliases) : 0;
    }
    struct catalog_module *module = trail_catalog_reserve(
        &runtime.trail, sizeof *module + functions->count * sizeof(struct catalog_function) + string_bytes);
    if (!module || !(first = take_ids(functions->count)))
        return 0;

    struct catalog_function *table = (struct catalog_function *)(module + 1);
    char *strings = (char *)(table + functions->count);
    size_t used = 1;
    size_t build_id_bytes = min_u64(cursor_left(&build_id), BUILD_ID_MAX_BYTES);
    *module = (struct catalog_module){
        .key = key,
        .first_function = first,
        .function_count = (uint32_t)functions->count,
        .path = add_name(strings, &used, path, run_as),
        .flags = is_program ? MODULE_IS_PROGRAM : 0,
        .build_id_bytes = (uint16_t)build_id_bytes,
    };
    cursor_read(&build_id, build_id_bytes, module->build_id);
    for (size_t i = 0; i < functions->count; i++) {
        const struct function *function = &functions->items[i];
        function_list_fetch_name_ahead(functions, i);
        table[i] = (struct catalog_function){
            .address = function->address,
            .size = function->size,
            .name = function->name
                        ? add_name(strings, &used, function_symbol(function, room), function->aliases)
                        : 0,
            .traceable = function->site_bytes != 0,
        };
    }
    trail_catalog_publish(module, CATALOG_MODULE);
    return first;
}

uint32_t publish_interpreted(uint64_t key, const char *path, const char *alias, const char *name)
{
    uint32_t id = find_module(key, 1);
    if (id)
        return id;
    struct catalog_module *module =
        trail_catalog_reserve(&runtime.trail, sizeof *module + sizeof(struct catalog_function) + 1 +
                                                  name_size(path, alias) + name_size(name, NULL));
    if (!module || !(id = take_ids(1)))
        return 0;
    struct catalog_function *function = (struct catalog_function *)(module + 1);
    char *strings = (char *)(function + 1);
    size_t used = 1;
    *module =
        (struct catalog_module){key, id, 1, add_name(strings, &used, path, alias), .flags = MODULE_IS_SCRIPT};
    *function = (struct catalog_function){.name = add_name(strings, &used, name, NULL), .traceable = true};
    trail_catalog_publish(module, CATALOG_MODULE);
    return id;
}

struct catalog_mapping *publish_reserve_image(uint32_t mapping_count)
{
    struct catalog_image *image =
        trail_catalog_reserve(&runtime.trail, sizeof *image + mapping_count * sizeof(struct catalog_mapping));
    if (!image)
        return NULL;
    image->mapping_count = mapping_count;
    return (struct catalog_mapping *)(image + 1);
}

void publish_image(struct catalog_mapping *mappings)
{
    /* Without room the process has no image, since its earlier one would give wrong names. */
    uint32_t id = 0;
    if (mappings) {
        struct catalog_image *image = (struct catalog_image *)mappings - 1;
        image->id = id = FETCH_ADD(runtime.trail.header->images_named, 1) + 1;
        trail_catalog_publish(image, CATALOG_IMAGE);
    }
    STORE(runtime.image, id);
    process_new_generation();
}

uint16_t publish_event(const struct event_format *format)
{
    int id = trail_publish_event(&runtime.trail, format->head, format->size);
    if (id == -ENOSPC)
        publish_note("some events were not traced: a trail has room for %d", EVENT_ID_LIMIT - FIRST_EVENT_ID);
    return id < 0 ? 0 : (uint16_t)id;
}

void publish_note(const char *format, ...)
{
    char text[NOTE_MAX_BYTES];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(text, sizeof text, format, arguments);
    va_end(arguments);
    size_t size = strlen(text) + 1;

    struct cursor entries = trail_catalog(&runtime.trail);
    uint32_t type;
    for (struct cursor payload; catalog_next(&entries, &type, &payload);)
        if (type == CATALOG_NOTE && cursor_left(&payload) >= size && memcmp(payload.at, text, size) == 0)
            return;
    char *note = trail_catalog_reserve(&runtime.trail, size);
    if (note) {
        memcpy(note, text, size);
        trail_catalog_publish(note, CATALOG_NOTE);
    }
}

void publish_failure(const char *path, int failure)
{
    if (failure == -ENOMEM)
        publish_note("%s was not traced: there is no free memory near it", path);
    else if (functions_decoder_failure(failure))
        publish_note("%s was not traced: %s", path, functions_decoder_failure(failure));
    else
        publish_note(
            "%s was not traced: its code cannot be made writable (%s); allow that in the security policy",
            path, strerrordesc_np(-failure));
}
