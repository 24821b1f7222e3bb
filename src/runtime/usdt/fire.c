#include "runtime/usdt/fire.h"

#include "arch/vectors.h"
#include "event/probe/format.h"
#include "runtime/events/event_writers.h"
#include "runtime/events/probe_points.h"
#include "runtime/fetch/fetch.h"
#include "runtime/hooks/hook_stack.h"
#include "runtime/usdt/python_calls.h"

#include <string.h>

struct usdt_hit {
    const struct usdt_slot *slot;
    const uintptr_t *registers;
};

/* A probe's record starts with the site's address, and that of the site's own event does not. */
static __attribute__((noinline)) void write_event(const struct fetch_inputs *inputs,
                                                  const struct ftrail_site *writer,
                                                  const struct fetch *fetches, size_t count, bool has_address)
{
    const struct runtime_event *event = LOAD_ACQUIRE(writer->event);
    if (!LOAD(event->listeners))
        return;
    uint64_t head[] = {0, inputs->function};
    _Alignas(uint64_t) char record[sizeof head + FETCHED_MAX_BYTES + FETCH_SPARE_BYTES];
    memcpy(record, head, sizeof head);
    size_t size = event->fixed_bytes;
    /* A count needs no field, and a fetch may take a system call. */
    ftrail_writer *write = LOAD_ACQUIRE(event->write);
    bool is_read = !event_writer_only_counts(write);
    if (is_read && (has_address || count))
        size = fetch_values(inputs, fetches, count, record, has_address ? sizeof head : sizeof *head,
                            FETCHED_MAX_BYTES);
    write(writer, record, size);
}

static void write_events(struct thread *thread, const struct usdt_site *site, const uintptr_t *registers)
{
    struct fetch_inputs inputs;
    fetch_inputs_at_site(&inputs, thread, registers, site->address);
    write_event(&inputs, &site->writer, site->fetches, site->fetch_count, false);
    for (const struct point *point = LOAD(site->has_points) ? points_first() : NULL; point;
         point = point->next)
        if (LOAD_ACQUIRE(point->function) == site->point_id && point->address == site->address)
            write_event(&inputs, &point->site, point->definition.fetches, point->definition.fetch_count,
                        true);
}

/* The interpreter has just made the two strings, so they and their operands are read without a check. */
static const char *python_string(const struct usdt_site *site, size_t index, const uintptr_t *registers)
{
    const struct fetch_path *place = &site->fetches[index].value;
    if (place->source != FETCH_REGISTER || place->index_scale || place->adds_thread_pointer)
        return NULL;
    uintptr_t word = registers[place->number];
    return place->step_count ? *(const char *const *)(word + (uintptr_t)(intptr_t)place->offsets[0])
                             : (const char *)word;
}

static void fire_site(struct thread *thread, const struct usdt_site *site, const uintptr_t *registers)
{
    const struct runtime_event *event = site->writer.event;
    enum python_role role = LOAD_ACQUIRE(site->python.is_graphed) ? site->python.role : PYTHON_NO_ROLE;
    struct python_call call;
    if (role)
        call = (struct python_call){role >= PYTHON_GC_START ? "gc" : python_string(site, 0, registers),
                                    role >= PYTHON_GC_START ? "collect" : python_string(site, 1, registers),
                                    registers[site->python.frame_register] +
                                        (uintptr_t)(intptr_t)site->python.frame_offset};
    if (role == PYTHON_ENTRY || role == PYTHON_GC_START)
        python_call_enter(thread, &call);
    if (event && (LOAD(event->listeners) || LOAD(site->has_points)))
        write_events(thread, site, registers);
    if (role == PYTHON_RETURN || role == PYTHON_GC_DONE)
        python_call_return(thread, &call);
    if (site->python.role == PYTHON_RETURN && UNLIKELY(LOAD(site->python.module->python.awaits_return)))
        cpython_raise_at_return(site->python.module);
}

static void fire(void *context)
{
    const struct usdt_hit *hit = context;
    struct thread *thread = thread_current();
    for (size_t i = 0; thread && i < hit->slot->site_count; i++)
        fire_site(thread, &hit->slot->sites[i], hit->registers);
}

void usdt_fire(const struct usdt_slot *slot, const uintptr_t *registers)
{
    hook_call_with_room(fire, &(struct usdt_hit){slot, registers});
}
