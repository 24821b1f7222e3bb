#include "views/shown_code.h"

#include "read/late_names.h"
#include "views/event_fields.h"
#include "views/hists.h"
#include "views/locations.h"

struct lookup_pass {
    struct sink sink;
    struct symbols *symbols;
    bool *is_seen; /* by function id */
    char text[LOCATION_MAX_BYTES];
};

static void look_up_function(struct lookup_pass *pass, uint32_t function)
{
    if (LIKELY(function >= pass->symbols->id_limit || pass->is_seen[function]))
        return;
    pass->is_seen[function] = true;
    symbols_label(pass->symbols, function);
    source_of_function(pass->symbols, function);
}

static void look_up_location(struct lookup_pass *pass, struct location location)
{
    put_location(pass->text, pass->symbols, &location, 0);
}

static void ignore_field(void *context, const struct field_value *field)
{
    (void)context;
    (void)field;
}

static void take(struct sink *sink, const struct event *event)
{
    struct lookup_pass *pass = (struct lookup_pass *)sink;
    if (LIKELY(event->kind <= EVENT_FUNCTION))
        look_up_function(pass, event->function);
    if (event->kind == EVENT_FUNCTION) {
        struct location caller = symbols_locate_caller(pass->symbols, event->task->image, event->caller);
        look_up_function(pass, caller.function);
        look_up_location(pass, caller);
    } else if (event->kind == EVENT_RECORD && event->function == EVENT_ID_STACK) {
        struct stack_locations stack;
        locate_stack(pass->symbols, event, &stack);
        for (size_t i = 0; i < stack.count; i++)
            look_up_location(pass, stack.items[i]);
    } else if (event->kind == EVENT_RECORD) {
        event_visit_fields(pass->symbols, event, true, ignore_field, NULL);
    }
}

static void look_up_outside_records(struct lookup_pass *pass, struct trace *trace)
{
    struct symbols *symbols = pass->symbols;
    for (size_t i = 0; i < trace->counts.count; i++)
        look_up_function(pass, trace->counts.items[i].function);
    for (size_t i = 0; i < symbols->steps.all.count; i++)
        look_up_function(pass, symbols->steps.all.items[i].function);
    AUTO_FREE struct shadow_stack *shadow = allocate_zeroed(1, sizeof *shadow);
    for (size_t i = 0; i < trace->stack_count; i++)
        for (size_t frames = trace_stack(trace, i, shadow); frames--;)
            look_up_function(pass, shadow->frames[frames].function);
    for (size_t i = 0; i < symbols->crashes.count; i++)
        free(crash_place_text(symbols, &symbols->crashes.items[i]));
    free(hist_view_text(trace, &(struct hist_view){0}));
    const struct max_latency *latency = &trace->max_latency;
    look_up_location(pass, symbols_locate_caller(symbols, latency->image, latency->started_at));
    look_up_location(pass, symbols_locate_caller(symbols, latency->image, latency->ended_at));
}

int look_up_shown_code(struct trace *trace, progress_callback *progress, struct error *error)
{
    struct narrowing *narrowing;
    int result = narrowing_create(trace, &(struct narrowing_request){0}, &narrowing, error);
    if (result < 0)
        return result;
    AUTO_FREE bool *is_seen = allocate_zeroed(trace->symbols.id_limit, sizeof *is_seen);
    AUTO_FREE struct lookup_pass *pass = allocate_zeroed(1, sizeof *pass);
    pass->sink.take = take;
    pass->symbols = &trace->symbols;
    pass->is_seen = is_seen;
    narrowing_replay(narrowing, &pass->sink, progress);
    narrowing_destroy(narrowing);
    look_up_outside_records(pass, trace);
    return 0;
}
