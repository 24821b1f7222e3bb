#include "runtime/events/probe_points.h"

#include "event/event_rules.h"
#include "event/function_choice.h"
#include "runtime/core/heap.h"
#include "runtime/core/runtime.h"
#include "runtime/events/probe_fetch.h"
#include "runtime/events/state.h"
#include "runtime/fetch/symbols.h"
#include "runtime/patch/module_file.h"
#include "runtime/trail/publish.h"

static struct probe_registry *const points = &events_state.points;

const struct point *points_first(void)
{
    return LOAD_ACQUIRE(points->first);
}

static bool is_wanted(const struct probe_definition *definition)
{
    static const struct catalog_event head = {.flags = EVENT_IS_PROBE};
    struct event_format name = {.head = &head, .system = definition->system, .name = definition->name};
    for (unsigned index = 0; index < INSTANCE_LIMIT; index++) {
        const struct settings *settings = active_settings(index);
        if (settings && settings_want_event(settings, &name))
            return true;
    }
    return false;
}

uint64_t points_update(void)
{
    uint64_t hash = HASH_SEED;
    points->count = 0;
    points->are_wanted = false;
    struct span written;
    for (const char *line = top_settings()->probes, *rest = line;
         points->count < PROBE_LIMIT && probe_list_next(&rest, &points->definition, &written); line = rest) {
        /* A point's event belongs to one trail. */
        uint64_t key = hash_bytes(HASH_SEED + runtime.join_count, line, (size_t)(rest - line));
        struct defined_probe *probe = &points->probes[points->count++];
        *probe = (struct defined_probe){line, points->definition.target, key,
                                        .is_wanted = is_wanted(&points->definition)};
        for (size_t i = 0; !probe_is_for_usdt(probe->target) && i < points->definition.fetch_count; i++)
            probe->reads |=
                fetch_reads_at_entry(&points->definition.fetches[i], points->definition.is_return);
        points->are_wanted |= probe->is_wanted;
        hash = probe->is_wanted ? hash_bytes(hash, &key, sizeof key) : hash;
    }
    for (struct point *point = points->first; point; point = point->next) {
        bool stays = false;
        for (size_t i = 0; i < points->count; i++)
            stays |= points->probes[i].key == point->key && points->probes[i].is_wanted;
        STORE(point->function, stays ? point->function : 0);
    }
    return hash;
}

bool points_are_wanted(void)
{
    return points->are_wanted;
}

bool points_lack_site(const struct function_list *functions, const char *module, bool is_program)
{
    bool is_found[PROBE_LIMIT] = {0};
    const char *alias = is_program ? module_file_run_as() : NULL;
    for (size_t i = 0; points->count && i < functions->count; i++) {
        const struct function *function = &functions->items[i];
        struct function_name name;
        function_name_of(&name, function, module);
        name.module_alias = alias;
        for (size_t each = 0; each < points->count; each++) {
            if (!probe_selects(points->probes[each].target, &name, function->address))
                continue;
            if (!function->site_bytes)
                return true;
            is_found[each] = true;
        }
    }
    /* A module without patch sites may have more names in its debug file, which is read for relocation. */
    for (size_t each = 0; each < points->count; each++) {
        struct probe_target target = points->probes[each].target;
        bool is_named = probe_is_for_module(target, module) || (alias && probe_is_for_module(target, alias));
        if (!is_found[each] && !functions->sites && (target.module.length ? is_named : is_program))
            return true;
    }
    return false;
}

bool points_are_defined(void)
{
    return points->count;
}

bool points_select(const struct function_name *name, uint64_t address, uint32_t *reads)
{
    bool selects = false;
    *reads = 0;
    for (const struct defined_probe *probe = points->probes; probe < points->probes + points->count;
         probe++) {
        if (probe_selects(probe->target, name, address)) {
            selects = true;
            *reads |= probe->reads;
        }
    }
    return selects;
}

/* `real_bytes` is the size of the floating-point number that the path itself is read as, or 0. */
static void rebase_on_usdt(struct fetch_path *path, const struct usdt_probed *site, size_t real_bytes)
{
    const struct fetch_path *place =
        path->number < site->argument_count ? &site->arguments[path->number].value : NULL;
    if (path->source == FETCH_ARGUMENT &&
        (!place || (real_bytes && real_bytes != place->bytes) || !fetch_path_rebase(path, place)))
        *path = (struct fetch_path){.source = FETCH_NOTHING};
}

/* `usdt` is NULL for a function. */
static struct point *create_point(const struct defined_probe *probe, struct probed_code code,
                                  const struct usdt_probed *usdt)
{
    uintptr_t address = code.address;
    /*
     * A point from an earlier trail is reused only for the same definition at the same address, since a
     * preempted thread may still be reading it.
     */
    const char *line = probe->line;
    probe_list_next(&line, &points->definition, &(struct span){0});
    struct runtime_event *event = events_connect_probe(&points->definition);
    uint32_t usdt_id = usdt ? usdt->id : 0;
    struct point *point = points->first;
    uint64_t text_hash = hash_bytes(HASH_SEED, probe->line, (size_t)(line - probe->line));
    while (point &&
           !(point->text_hash == text_hash && point->address == address && point->usdt_id == usdt_id))
        point = point->next;
    if (!event || (!point && !(point = heap_take(sizeof *point))))
        return NULL;
    bool is_new = !point->address;
    for (struct fetch *fetch = points->definition.fetches;
         fetch < points->definition.fetches + points->definition.fetch_count; fetch++) {
        fetch_path_link(&fetch->value, code);
        fetch_path_link(&fetch->count, code);
        if (usdt) {
            rebase_on_usdt(&fetch->value, usdt,
                           fetch->style == FETCH_REAL && !fetch->value.step_count ? fetch->size : 0);
            rebase_on_usdt(&fetch->count, usdt, 0);
        }
        if (points->definition.is_return &&
            (fetch_path_is_of_argument(&fetch->value) || fetch_path_is_of_argument(&fetch->count)))
            fetch_prepare_arguments();
    }
    point->definition = points->definition;
    point->key = probe->key;
    point->text_hash = text_hash;
    point->address = address;
    point->usdt_id = usdt_id;
    point->site.type = FTRAIL_SITE_EVENT;
    STORE_RELEASE(point->site.event, event);
    if (is_new) {
        point->next = points->first;
        STORE_RELEASE(points->first, point);
    }
    return point;
}

static struct point *find_point(const struct defined_probe *probe, uintptr_t address, uint32_t usdt_id)
{
    struct point *point = points->first;
    while (point && !(point->key == probe->key && point->address == address && point->usdt_id == usdt_id))
        point = point->next;
    return point;
}

unsigned points_choose(const struct site *site, const struct function_name *name,
                       const struct dl_phdr_info *loaded)
{
    unsigned choice = 0;
    uintptr_t address = loaded->dlpi_addr + site->address;
    for (const struct defined_probe *probe = points->probes; probe < points->probes + points->count;
         probe++) {
        if (!probe->is_wanted || !probe_selects(probe->target, name, site->address) ||
            (site->is_library_call && !span_is(span_of(name->library), "libc")))
            continue;
        if (probe->reads & site->changes) {
            publish_note(
                "a probe of %s was left out: the function changes what that reads before its patch, which "
                "only a stop can move; run 'ftrail attach' on the process",
                name->text);
            continue;
        }
        struct point *point = find_point(probe, address, 0);
        if (!point && !(point = create_point(
                            probe, (struct probed_code){address, loaded, site->is_library_call}, NULL)))
            continue;
        STORE_RELEASE(point->function, site->function);
        choice |= point->definition.is_return ? CHOICE_RETURN_PROBE : CHOICE_ENTRY_PROBE;
    }
    return choice;
}

void points_forget(uintptr_t start, uintptr_t end)
{
    for (struct point *point = points->first; point; point = point->next) {
        if (point->address - start < end - start) {
            STORE(point->function, 0);
            point->key = 0;
        }
    }
}

bool points_name_usdt(void)
{
    for (size_t i = 0; i < points->count; i++)
        if (probe_is_for_usdt(points->probes[i].target))
            return true;
    return false;
}

bool points_choose_usdt(const struct usdt_probed *site, const struct dl_phdr_info *loaded)
{
    bool has_any = false;
    for (const struct defined_probe *probe = points->probes; probe < points->probes + points->count;
         probe++) {
        if (!probe->is_wanted || !probe_selects_usdt(probe->target, site->event))
            continue;
        struct point *point = find_point(probe, site->address, site->id);
        if (!point &&
            !(point = create_point(probe, (struct probed_code){site->address, loaded, false}, site)))
            continue;
        STORE_RELEASE(point->function, site->id);
        has_any = true;
    }
    return has_any;
}
