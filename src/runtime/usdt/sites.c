#include "runtime/usdt/sites.h"

#include "base/pages.h"
#include "event/event_rules.h"
#include "event/glob.h"
#include "event/usdt/events.h"
#include "runtime/core/runtime.h"
#include "runtime/events/probe_points.h"
#include "runtime/trail/apply.h"
#include "runtime/trail/publish.h"
#include "runtime/usdt/operands.h"
#include "runtime/usdt/python_calls.h"

#include <string.h>

/* With such a pattern in the settings, the catalog gets the events even if none matches, for suggestions. */
static bool names_some_provider(const struct settings *settings)
{
    for (int listener = 0; listener < LISTENER_COUNT; listener++) {
        const char *rest = settings->events[listener].enabled;
        for (struct span pattern; glob_list_next(&rest, &pattern);)
            if (span_starts_with(pattern, USDT_PREFIX))
                return true;
    }
    return false;
}

/* A trail whose settings cannot change has only the top instance. */
static bool may_be_wanted(const struct usdt_notes *notes)
{
    if (runtime.changeable || names_some_provider(top_settings()) || points_name_usdt())
        return notes->count;
    for (const struct usdt_note *note = notes->items; note < notes->items + notes->count; note++) {
        char system[USDT_SYSTEM_BYTES];
        struct event_format name = usdt_event_name(note, system);
        if (settings_want_event(top_settings(), &name))
            return true;
    }
    return false;
}

/* Returns the room after the site's fetches. */
static struct fetch *locate_fields(struct operand_scope *scope, const struct usdt_note *note,
                                   const struct usdt_shape *shape, struct usdt_site *site,
                                   struct fetch *fetches)
{
    struct usdt_argument arguments[USDT_MAX_ARGUMENTS];
    struct fetch_path places[USDT_MAX_ARGUMENTS];
    site->argument_count = (uint8_t)usdt_parse_arguments(note->arguments, arguments);
    for (size_t i = 0; i < site->argument_count; i++) {
        const char *reason = operand_locate(scope, note->address, &arguments[i], &places[i]);
        site->complaint = site->complaint ? site->complaint : reason;
    }
    site->fetches = fetches;
    site->fetch_count = (uint8_t)usdt_event_fetches(note, shape, fetches);
    for (size_t i = 0; i < site->fetch_count; i++)
        fetch_path_rebase(&fetches[i].value, &places[fetches[i].value.number]);
    return fetches + site->fetch_count;
}

static size_t semaphore_owner(const struct usdt_notes *notes, size_t index)
{
    size_t owner = notes->items[index].first_namesake;
    while (notes->items[owner].semaphore != notes->items[index].semaphore)
        owner = notes->items[owner].next_namesake;
    return owner;
}

static uint32_t point_id_of(const struct usdt_note *note)
{
    uint64_t hash = hash_bytes(HASH_SEED, note->provider, strlen(note->provider) + 1);
    hash = hash_bytes(hash, note->name, strlen(note->name) + 1);
    return USDT_POINT_BIT | (uint32_t)hash_bytes(hash, note->arguments, strlen(note->arguments));
}

static void fill(struct usdt_module *module, struct operand_scope *scope, const struct usdt_notes *notes,
                 const struct usdt_shape *shapes)
{
    struct fetch *room = (struct fetch *)(module->sites + notes->count);
    uintptr_t bias = scope->loaded->dlpi_addr;
    for (size_t i = 0; i < notes->count; i++) {
        const struct usdt_note *note = &notes->items[i];
        struct usdt_site *site = &module->sites[module->site_count++];
        site->address = bias + note->address;
        site->semaphore = note->semaphore ? (uint16_t *)(bias + note->semaphore) : NULL;
        site->semaphore_owner = &module->sites[semaphore_owner(notes, i)];
        site->point_id = point_id_of(note);
        site->writer.type = FTRAIL_SITE_EVENT;
        site->writer.event = shapes[i].first_note == i ? events_connect_usdt(note, &shapes[i])
                                                       : module->sites[shapes[i].first_note].writer.event;
        room = locate_fields(scope, note, &shapes[i], site, room);
    }
}

static struct usdt_module *create(struct operand_scope *scope, const struct usdt_notes *notes)
{
    struct usdt_shape *shapes = pages_create(notes->count * sizeof *shapes);
    /* Only the pages that are used take memory. */
    size_t size = sizeof(struct usdt_module) +
                  notes->count * (sizeof(struct usdt_site) + USDT_MAX_FIELDS * sizeof(struct fetch));
    struct usdt_module *module = shapes ? pages_create(size) : NULL;
    if (module) {
        module->size = size;
        module->bias = scope->loaded->dlpi_addr;
        module_name(scope->path, module->name);
        usdt_find_shapes(notes, shapes);
        fill(module, scope, notes, shapes);
    }
    pages_destroy(shapes, notes->count * sizeof *shapes);
    return module;
}

struct usdt_module *usdt_module_create(const struct dl_phdr_info *loaded, const char *path,
                                       const struct elf_file *file)
{
    struct usdt_notes notes;
    struct operand_scope scope = {loaded, path, .file = file};
    struct usdt_module *module = NULL;
    int result = usdt_notes_init(&notes, file);
    bool is_wanted = may_be_wanted(&notes);
    bool is_python =
        (is_wanted || runtime.changeable || python_calls_are_wanted()) && cpython_is_in(loaded, path, file);
    if (result < 0 || ((is_wanted || is_python) && !(module = create(&scope, &notes))))
        publish_note("the USDT probes of %s were not traced: out of memory", path);
    if (module && is_python)
        cpython_examine(module, file);
    operand_scope_deinit(&scope);
    usdt_notes_deinit(&notes);
    return module;
}

void usdt_module_destroy(struct usdt_module *module)
{
    if (module)
        pages_destroy(module, module->size);
}

bool usdt_module_choose(struct usdt_module *module, const struct dl_phdr_info *loaded)
{
    bool wants_any = false;
    FOR_EACH_USDT_SITE (site, module) {
        const struct runtime_event *event = site->writer.event;
        STORE(site->has_points,
              event && points_choose_usdt(&(struct usdt_probed){&event->format, site->address, site->point_id,
                                                                site->fetches, site->argument_count},
                                          loaded));
        wants_any |= site->is_wanted = event && (event->listeners || site->has_points);
    }
    return cpython_choose(module) || wants_any;
}

/* Other tools count in the same word, and so may the kernel. One that has reset it must not find it negative.
 */
void usdt_hold_semaphore(struct usdt_site *owner, bool holds)
{
    if (holds == owner->holds_semaphore)
        return;
    owner->holds_semaphore = holds;
    if (holds)
        FETCH_ADD(*owner->semaphore, 1);
    for (uint16_t count; !holds && (count = LOAD(*owner->semaphore));)
        holds = COMPARE_EXCHANGE(*owner->semaphore, count, count - 1);
}

/* A script that switches every event on must not fail for a probe of some library that it has never heard of.
 */
static bool is_wanted_among_all(struct event_format format)
{
    format.system = format.name = "?";
    for (unsigned index = 0; index < INSTANCE_LIMIT; index++)
        if (active_settings(index) && settings_want_event(active_settings(index), &format))
            return true;
    return false;
}

static void explain(const struct usdt_module *module, const struct usdt_site *site)
{
    const struct event_format *format = &((const struct runtime_event *)site->writer.event)->format;
    unsigned long address = site->address - module->bias;
    if (!site->is_hooked && !site->obstacle && !is_wanted_among_all(*format))
        apply_note_failure(APPLY_NEEDS_STOP);
    if (!site->is_hooked)
        publish_note(
            "%s:%s is not recorded at %s+0x%lx: %s", format->system, format->name, module->name, address,
            site->obstacle
                ? site->obstacle
                : "its jump takes a stop, so it has none until the next 'ftrail attach' on the process");
    else if (site->complaint)
        publish_note("an argument of %s:%s at %s+0x%lx is recorded as (fault): %s", format->system,
                     format->name, module->name, address, site->complaint);
}

void usdt_module_settle(struct usdt_module *module)
{
    FOR_EACH_USDT_SITE (site, module) {
        site->needs_semaphore = false;
        site->semaphore_owner->needs_semaphore |= site->is_hooked;
        if (site->is_wanted && !site->python.is_borrowed)
            explain(module, site);
    }
    cpython_before_semaphores(module);
    FOR_EACH_USDT_SITE (site, module)
        if (site->semaphore)
            usdt_hold_semaphore(site, site->needs_semaphore);
    cpython_after_semaphores(module);
    module->may_be_running = true;
}

void usdt_module_give_up(struct usdt_module *module)
{
    if (!module)
        return;
    FOR_EACH_USDT_SITE (site, module)
        site->is_wanted = site->is_hooked = false;
    usdt_module_settle(module);
}
