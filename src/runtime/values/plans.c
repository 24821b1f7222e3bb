#include "runtime/values/plans.h"

#include "arch/decoder.h"
#include "base/pages.h"
#include "event/function_choice.h"
#include "runtime/core/heap.h"
#include "runtime/core/runtime.h"
#include "runtime/trail/publish.h"
#include "runtime/values/record.h"
#include "runtime/values/state.h"

#include <string.h>

/* See fetch_values(). */
#define STRING_LEAST_BYTES 16

static bool find_table(struct signature_search *search, uint32_t first_function)
{
    uint64_t selection = settings_value_selection(function_settings());
    struct cursor entries = trail_catalog(&runtime.trail);
    uint32_t type;
    for (struct cursor payload; catalog_next(&entries, &type, &payload);) {
        struct signature_table table;
        if (type == CATALOG_SIGNATURES && signature_table_open(&table, payload) &&
            table.head.first_function == first_function && table.head.selection == selection) {
            search->offset = (size_t)(payload.at - runtime.trail.catalog);
            search->bytes = cursor_left(&payload);
            return true;
        }
    }
    return false;
}

static bool request_signatures(void)
{
    return signatures_request(&runtime.instances[LOAD(runtime.functions.instance)].head->signature_requests);
}

/* If the collector does not answer, the next search learns that at once, and says so. */
bool plans_await_signatures(void)
{
    if (!COMPARE_EXCHANGE(values_state.lacks_signatures, true, false))
        return false;
    request_signatures();
    return true;
}

static void search_for_table(struct signature_search *search, uint32_t first_function, const char *module)
{
    search->is_over = true;
    if (find_table(search, first_function))
        return;
    if (runtime.awaits_stop)
        STORE(values_state.lacks_signatures, true);
    else if (request_signatures())
        find_table(search, first_function);
    else
        publish_note("no arguments of %s were recorded: the ftrail process that reads debug information did "
                     "not answer",
                     module);
}

static struct signature signature_of(struct signature_search *search, const struct site *site,
                                     const char *module)
{
    if (!search->is_over)
        search_for_table(search, site->function - site->index, module);
    struct signature_table table;
    struct signature signature = {span_of(""), span_of(""), 0};
    if (search->offset &&
        signature_table_open(&table, cursor_over(runtime.trail.catalog + search->offset, search->bytes)))
        signature_table_find(&table, site->function, &signature);
    return signature;
}

/* A signature names no variable, and a call's arguments are not kept for its result. */
static bool is_at_hand(const struct fetch_path *path, bool is_result)
{
    return path->source != FETCH_SYMBOL && path->source != FETCH_THREAD_LOCAL &&
           !(is_result && fetch_path_is_of_argument(path));
}

/* `changes` is what the function has changed before its hook runs. */
static uint32_t find_gaps(const struct value_list *list, bool is_result, uint32_t changes)
{
    uint32_t gaps = 0;
    size_t bytes = sizeof(uint64_t);
    for (size_t i = 0; i < list->count; i++) {
        const struct fetch *fetch = &list->fetches[i];
        size_t with_it = bytes + round_up(fetch_field_bytes(fetch), sizeof(uint64_t)) +
                         (fetch_is_dynamic(fetch) ? STRING_LEAST_BYTES : 0);
        if (!is_at_hand(&fetch->value, is_result) || !is_at_hand(&fetch->count, is_result) ||
            (!is_result && (fetch_reads_at_entry(fetch, false) & changes)) || with_it > VALUE_LIST_MAX_BYTES)
            gaps |= 1U << i;
        else
            bytes = with_it;
    }
    return gaps;
}

/* Returns false if there is no memory. */
static bool plan_list(struct planned_list *planned, struct value_list *list, struct span text, bool is_result,
                      uint32_t changes)
{
    value_list_parse(list, text, is_result);
    if (!list->count)
        return true;
    uint32_t gaps = find_gaps(list, is_result, changes);
    value_list_drop(list, gaps, is_result);
    *planned = (struct planned_list){.gaps = gaps,
                                     .type = SIZED_VALUES | (is_result ? VALUES_OF_RESULT : 0) |
                                             (gaps ? VALUES_HAVE_GAPS : 0) | value_list_tag(text)};
    if (list->is_in_registers)
        return true;
    struct fetch *fetches = heap_take(list->count * sizeof *fetches);
    if (!fetches)
        return false;
    planned->fetches = memcpy(fetches, list->fetches, list->count * sizeof *fetches);
    planned->count = (uint32_t)list->count;
    planned->type |= VALUES_WERE_FETCHED;
    return true;
}

static void place_registers(struct value_plan *plan, const struct value_list *list)
{
    size_t start = sizeof(uint32_t) + sizeof(struct sized_record);
    size_t at = start + (plan->arguments.gaps ? sizeof plan->gaps : 0);
    if (plan->arguments.type & VALUES_HAVE_CALLER) {
        plan->caller_place = (uint8_t)at;
        at += sizeof(uint64_t);
    }
    plan->has_rare_parts = at > start;
    for (size_t i = 0; i < VALUE_REGISTERS; at += list->widths[i++]) {
        uint8_t place = list->widths[i] ? (uint8_t)at : 0;
        if (i < ARGUMENT_REGISTER_COUNT)
            plan->word_places[i] = place;
        else
            plan->has_rare_parts |= (plan->vector_places[i - ARGUMENT_REGISTER_COUNT] = place) != 0;
    }
    plan->bytes = at;
    plan->sized = (struct sized_record){plan->arguments.type, (uint16_t)(at - start)};
    plan->gaps = plan->arguments.gaps;
}

static uint8_t frame_result_of(const struct value_plan *plan, const struct value_list *list)
{
    uint8_t width = list->widths[0] | list->widths[ARGUMENT_REGISTER_COUNT];
    if (plan->result.fetches)
        return FRAME_RESULT_IS_FETCHED;
    if (!width)
        return 0;
    return (list->widths[0] ? FRAME_RESULT_IN_WORD : FRAME_RESULT_IN_VECTOR) |
           (width < sizeof(uint64_t) ? FRAME_RESULT_IS_NARROW : 0);
}

static bool fill_plan(struct value_plan *plan, struct signature signature, uint32_t changes, bool has_caller)
{
    struct value_list list;
    if (!plan_list(&plan->arguments, &list, signature.arguments, false, changes))
        return false;
    plan->arguments.type |= has_caller ? SIZED_VALUES | VALUES_HAVE_CALLER : 0;
    if (plan->arguments.type && !plan->arguments.fetches)
        place_registers(plan, &list);
    if (!plan_list(&plan->result, &list, signature.result, true, 0))
        return false;
    plan->frame_result = frame_result_of(plan, &list);
    plan->frame_bits = (uint64_t)plan->frame_result
                       << 8 * (offsetof(struct frame, inference) - offsetof(struct frame, function));
    return true;
}

/* Functions share equal plans, so loading a library again or changing the settings takes no more memory. */
static const struct value_plan *shared_plan(struct signature signature, uint32_t changes, bool has_caller)
{
    uint64_t numbers = (uint64_t)changes << 32 | signature.arguments.length << 1 | has_caller;
    uint64_t key = hash_bytes(HASH_SEED, &numbers, sizeof numbers);
    key = hash_bytes(key, signature.arguments.start, signature.arguments.length);
    key = hash_bytes(key, signature.result.start, signature.result.length);
    const struct value_plan **bucket = &values_state.tables->by_key[hash_address(key, PLAN_BUCKET_BITS)];
    for (const struct value_plan *known = *bucket; known; known = known->next)
        if (known->key == key)
            return known;
    struct value_plan *plan = heap_take(sizeof *plan);
    if (!plan || !fill_plan(plan, signature, changes, has_caller))
        return NULL;
    plan->key = key;
    plan->next = *bucket;
    return *bucket = plan;
}

static struct fetched_result **bucket_of(struct plan_tables *tables, uint32_t function)
{
    return &tables->by_function[hash_address(function, PLAN_BUCKET_BITS)];
}

static struct fetched_result *find_result(struct plan_tables *tables, uint32_t function)
{
    struct fetched_result *result = LOAD_ACQUIRE(*bucket_of(tables, function));
    while (result && result->function != function)
        result = result->next;
    return result;
}

static bool list_result(uint32_t function, const struct value_plan *plan)
{
    struct fetched_result **bucket = bucket_of(values_state.tables, function);
    struct fetched_result *result = find_result(values_state.tables, function);
    if (result) {
        STORE_RELEASE(result->plan, plan);
    } else if ((result = heap_take(sizeof *result))) {
        *result = (struct fetched_result){function, plan, *bucket};
        STORE_RELEASE(*bucket, result);
    }
    return result;
}

const struct value_plan *plan_of_result(uint32_t function)
{
    struct plan_tables *tables = LOAD_ACQUIRE(values_state.tables);
    const struct fetched_result *result = tables ? find_result(tables, function) : NULL;
    return result ? LOAD_ACQUIRE(result->plan) : NULL;
}

const struct value_plan *plan_for(struct signature_search *search, const struct site *site,
                                  const char *module, bool has_signature)
{
    const struct settings *settings = function_settings();
    bool has_caller = settings_record_callers(settings);
    struct signature signature = {span_of(""), span_of(""), 0};
    if (has_signature && !LOAD(runtime.confined))
        signature = signature_of(search, site, module);
    if (settings->tracer.calls != CALLS_AS_GRAPH)
        signature.result.length = 0;
    if (!signature.arguments.length && !signature.result.length && !has_caller)
        return NULL;
    if (!values_state.tables)
        STORE_RELEASE(values_state.tables, pages_create(sizeof *values_state.tables));
    const struct value_plan *plan =
        values_state.tables
            ? shared_plan(signature, signature.arguments.length ? site->changes : 0, has_caller)
            : NULL;
    if (!plan || (plan->result.fetches && !list_result(site->function, plan)) ||
        (runtime.thresh_ticks && !values_prepare_keeping())) {
        publish_note("some arguments and results of %s were not recorded: out of memory", module);
        return NULL;
    }
    return plan;
}
