#include "match/probes.h"

#include "base/text.h"
#include "event/probe/format.h"
#include "probe/site.h"
#include "read/matching.h"

#include <errno.h>
#include <string.h>

#define SHOWN(span) (int)min_u64((span).length, 100), (span).start

void probes_add_events(struct symbols *symbols, const struct settings *top)
{
    AUTO_FREE struct format_buffer *buffer = allocate_zeroed(1, sizeof *buffer);
    struct probe_definition definition;
    struct event_format format;
    uint64_t keys[PROBE_LIMIT] = {0};
    const char *rest = top->probes;
    for (size_t i = 0; i < PROBE_LIMIT && probe_list_next(&rest, &definition, &(struct span){0}); i++) {
        if (probe_format(&definition, buffer, &format) == 0) {
            keys[i] = format.head->key;
            symbols_add_format(symbols, &format);
        }
    }
    /* The trail's catalog keeps removed probes, so that their records can be read. This copy hides them. */
    for (size_t i = 0; i < symbols->events.count; i++) {
        struct catalog_event *head = (struct catalog_event *)symbols->events.items[i].format.head;
        bool is_defined = false;
        for (size_t each = 0; each < PROBE_LIMIT; each++)
            is_defined |= keys[each] == head->key;
        if (head->flags & EVENT_IS_PROBE)
            head->flags = EVENT_IS_PROBE | (is_defined ? 0 : EVENT_IS_TRACERS);
    }
}

static const char *advice_for(struct probe_target target, const char *function)
{
    if (strpbrk(function, "*?") && !strstr(function, "operator"))
        return "a probe takes one name, and no glob";
    if (strstr(function, "+0x"))
        return "only a function's entry and return can be";
    if (target.module.length && probe_is_for_module(target, "libc"))
        return "those of glibc are probed only where the program itself calls them";
    return "'ftrail list --functions FILE' lists them, and one in a library without patch sites needs "
           "--probe at 'run' or 'attach'";
}

const struct event_format *probes_find_usdt(const struct symbols *symbols, struct probe_target target)
{
    for (size_t i = 0; i < symbols->events.count; i++)
        if (probe_selects_usdt(target, &symbols->events.items[i].format))
            return &symbols->events.items[i].format;
    return NULL;
}

static int check_usdt(const struct symbols *symbols, struct probe_target target, struct error *error)
{
    AUTO_FREE char *wanted = string_format("%.*s:%.*s", SHOWN(target.module), SHOWN(target.function));
    struct suggestions suggestions = {.wanted = wanted};
    for (size_t i = 0; i < symbols->events.count; i++) {
        const struct event_format *format = &symbols->events.items[i].format;
        if (probe_selects_usdt(target, format))
            return 0;
        AUTO_FREE char *name = string_format("%s:%s", format->system, format->name);
        if (format->head->flags & EVENT_IS_USDT)
            suggestions_offer(&suggestions, name);
    }
    AUTO_FREE char *phrase = suggestions_phrase(&suggestions);
    return FAIL(error, ENOENT, "there is no USDT probe '%s'%s; 'ftrail list FILE' shows them", wanted,
                phrase);
}

int probes_check_function(struct symbols *symbols, struct probe_target target, struct error *error)
{
    if (probe_is_for_usdt(target))
        return check_usdt(symbols, target, error);
    AUTO_FREE char *wanted = string_format("%.*s", SHOWN(target.function));
    struct suggestions suggestions = {.wanted = wanted};
    struct function_name name;
    for (uint32_t id = 0; next_traceable(symbols, &id, &name);) {
        const struct symbol_module *module = symbols_module_of(symbols, id);
        if (probe_selects(target, &name, module->functions[id - module->head.first_function].address))
            return 0;
        probe_suggest(&suggestions, &name);
    }
    struct absence absence = {0};
    for (size_t i = 0; i < symbols->modules.count; i++)
        probe_absence_search(&absence,
                             symbols->modules.items[i].strings + symbols->modules.items[i].head.path, target);
    for (size_t i = 0; i < symbols->passed_over.count; i++)
        probe_absence_search(&absence, symbols->passed_over.items[i].path, target);
    if (probe_absence_cause(&absence))
        return FAIL(error, ENOENT, "no function '%s' can be probed; %s", wanted, absence.cause);
    AUTO_FREE char *phrase = suggestions_phrase(&suggestions);
    return FAIL(error, ENOENT, "no function '%.*s%s%s' can be probed%s; %s", SHOWN(target.module),
                target.module.length ? ":" : "", wanted, phrase, advice_for(target, wanted));
}

void probes_say_unmatched(struct symbols *symbols, const struct settings *top, caveat_callback *say)
{
    struct probe_definition definition;
    struct error error;
    for (const char *rest = top->probes; probe_list_next(&rest, &definition, &(struct span){0});)
        if (probes_check_function(symbols, definition.target, &error) < 0)
            say(error.text);
}
