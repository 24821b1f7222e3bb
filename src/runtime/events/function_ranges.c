#include "runtime/events/function_ranges.h"

#include "elf/functions.h"
#include "event/glob.h"
#include "event/span/definition.h"
#include "runtime/core/runtime.h"
#include "runtime/events/state.h"
#include "runtime/patch/module_file.h"
#include "runtime/trail/publish.h"

static struct function_ranges *const ranges = &events_state.function_ranges;

typedef void operand_callback(void *context, struct span operand);

static uint64_t key_of(struct span operand)
{
    return hash_bytes(HASH_SEED, operand.start, operand.length) | 1;
}

static void visit_filter(struct span text, operand_callback *visit, void *context)
{
    for (struct span rest = text, operand; filter_next_function(&rest, &operand);)
        visit(context, operand);
}

static void visit_span(const struct settings *settings, size_t slot, operand_callback *visit, void *context)
{
    struct span_definition definition;
    if (!span_in_slot(settings, slot, &definition))
        return;
    for (enum span_side side = 0; side < SPAN_SIDES; side++)
        visit_filter(definition.ends[side].filter, visit, context);
}

static void visit_operands(operand_callback *visit, void *context)
{
    for (unsigned index = 0; index < INSTANCE_LIMIT; index++) {
        const struct settings *settings = active_settings(index);
        for (int listener = 0; settings && listener < LISTENER_COUNT; listener++)
            visit_filter(span_of(settings->events[listener].filters), visit, context);
        FOR_EACH_SLOT (slot, settings ? settings->event_triggers : 0)
            visit_filter(span_of(settings->trigger_texts[slot].filter), visit, context);
        for (size_t slot = 0; settings && slot < SPAN_LIMIT; slot++)
            visit_span(settings, slot, visit, context);
    }
}

static void add_to_hash(void *context, struct span operand)
{
    uint64_t *hash = context;
    *hash = hash_bytes(*hash + HASH_SEED, operand.start, operand.length) | 1;
}

uint64_t function_ranges_wanted(void)
{
    uint64_t hash = 0;
    visit_operands(add_to_hash, &hash);
    return hash;
}

static void clear_if_key(void *key, struct span operand)
{
    if (*(uint64_t *)key == key_of(operand))
        *(uint64_t *)key = 0;
}

void function_ranges_prune(bool (*is_loaded)(uintptr_t address))
{
    for (struct function_range *range = ranges->items; range < ranges->items + ranges->count; range++) {
        uint64_t unwanted = range->key;
        visit_operands(clear_if_key, &unwanted);
        if (unwanted || !is_loaded(range->start))
            STORE(range->key, 0);
    }
}

static void add_range(struct span operand, uintptr_t start, size_t size)
{
    uint64_t key = key_of(operand);
    size_t place = ranges->count;
    for (size_t i = 0; i < ranges->count; i++) {
        if (ranges->items[i].key == key && ranges->items[i].start == start)
            return;
        place = ranges->items[i].key ? place : i;
    }
    if (place == FUNCTION_RANGE_LIMIT) {
        publish_note("a filter misses some functions named %.*s: there is room for %d in all",
                     (int)min_u64(operand.length, 100), operand.start, FUNCTION_RANGE_LIMIT);
        return;
    }
    STORE(ranges->items[place].start, start);
    STORE(ranges->items[place].size, size);
    STORE_RELEASE(ranges->items[place].key, key);
    STORE_RELEASE(ranges->count, max_u64(ranges->count, place + 1));
}

struct range_search {
    const struct dl_phdr_info *loaded;
    struct function_list functions;
    char module[MODULE_NAME_BYTES];
};

static void search_module(void *context, struct span operand)
{
    const struct range_search *search = context;
    uint64_t address;
    bool is_address = filter_function_address(operand, &address);
    for (size_t i = 0; i < search->functions.count; i++) {
        const struct function *function = &search->functions.items[i];
        uintptr_t start = search->loaded->dlpi_addr + function->address;
        struct function_name name;
        if (!is_address) {
            function_name_of(&name, function, search->module);
            name.module_alias = *search->loaded->dlpi_name ? NULL : module_file_run_as();
        }
        if (is_address ? address - start < function->size : glob_selects_as(operand, &name, MATCH_CLONES))
            add_range(operand, start, function->size);
    }
}

void function_ranges_find(const struct dl_phdr_info *loaded)
{
    struct elf_file file;
    char buffer[PATH_MAX];
    const char *path = module_file_open(&file, loaded, buffer);
    if (!path)
        return;
    struct range_search search = {.loaded = loaded};
    module_name(path, search.module);
    if (function_list_init(&search.functions, &file, path, FUNCTIONS_ALL_NAMED) == 0) {
        visit_operands(search_module, &search);
        function_list_deinit(&search.functions);
    } else {
        publish_note("a filter misses the functions of %s: out of memory", path);
    }
    elf_close(&file);
}

bool function_ranges_hold(const struct filter_context *context, struct span operand, uint64_t address)
{
    (void)context;
    uint64_t key = key_of(operand);
    for (size_t i = LOAD_ACQUIRE(ranges->count); i-- > 0;)
        if (LOAD_ACQUIRE(ranges->items[i].key) == key &&
            address - LOAD(ranges->items[i].start) < LOAD(ranges->items[i].size))
            return true;
    return false;
}
