#include "tracers/tracer.h"

#include <errno.h>

#define ROW(name) extern const struct tracer name##_tracer;
#include "tracers/list.h"
#undef ROW

const struct tracer *const tracers[] = {
#define ROW(name) &name##_tracer,
#include "tracers/list.h"
#undef ROW
    NULL,
};

static const struct tracer unknown = {.name = "unknown"};

const struct tracer *tracer_by_number(uint32_t number)
{
    static const struct tracer none = {.name = "none"};
    for (size_t i = 0; tracers[i]; i++)
        if (tracers[i]->traits.number == number)
            return tracers[i];
    return number ? &unknown : &none;
}

bool tracer_is_known(uint32_t number)
{
    return tracer_by_number(number) != &unknown;
}

const struct tracer_collector *tracer_collector_of(const struct settings *settings)
{
    return tracer_of(settings)->collector;
}

const struct tracer *tracer_default(void)
{
    return tracer_by_number(0);
}

/* The choice goes into .trail files, so it must not depend on the order of the rows. */
static const struct tracer *older(const struct tracer *found, const struct tracer *other)
{
    return found && found->traits.number < other->traits.number ? found : other;
}

const struct tracer *tracer_for_calls(enum call_recording calls)
{
    const struct tracer *found = NULL;
    for (size_t i = 0; tracers[i] && calls != CALLS_NOT_RECORDED; i++)
        if (tracers[i]->traits.calls == calls)
            found = older(found, tracers[i]);
    return found ? found : tracer_default();
}

const struct tracer *tracer_for_record(const struct tracer *current, uint32_t record_id)
{
    if (current->print && current->record_id == record_id)
        return current;
    const struct tracer *found = NULL;
    for (size_t i = 0; tracers[i]; i++)
        if (tracers[i]->print && tracers[i]->record_id == record_id)
            found = older(found, tracers[i]);
    return found;
}

const struct tracer *tracer_for_option(enum trace_option option)
{
    for (size_t i = 0; tracers[i]; i++)
        if (tracers[i]->options & option)
            return tracers[i];
    return NULL;
}

bool tracer_records(const struct tracer *tracer)
{
    return tracer->traits.calls != CALLS_NOT_RECORDED || tracer->collector ||
           tracer_has(tracer->traits, TRAIT_TIMES_WAKEUPS);
}

static const struct tracer *base_of(const struct tracer *tracer)
{
    return tracer->variant_of ? tracer->variant_of : tracer;
}

bool tracers_share_state(const struct tracer *a, const struct tracer *b)
{
    return base_of(a) == base_of(b);
}

void tracers_init_settings(struct settings *settings)
{
    for (size_t i = 0; tracers[i]; i++)
        if (tracers[i]->init_settings)
            tracers[i]->init_settings(settings);
}

int tracers_check(const struct settings *settings, struct error *error)
{
    const struct tracer *current = tracer_of(settings);
    int result = current->check ? current->check(settings, error) : 0;
    for (size_t i = 0; result == 0 && tracers[i]; i++)
        if (tracers[i]->check_settings)
            result = tracers[i]->check_settings(settings, error);
    return result;
}

int tracers_check_flags(const struct settings *settings, const char **warning, struct error *error)
{
    const struct tracer *current = tracer_of(settings);
    *warning = NULL;
    int result = current->check_flags ? current->check_flags(settings, warning, error) : 0;
    for (size_t i = 0; result == 0 && tracers[i]; i++)
        if (tracers[i] != current && (settings->options & tracers[i]->exclusive.option))
            result = FAIL(error, EINVAL, "%s", tracers[i]->exclusive.refusal);
    return result;
}
