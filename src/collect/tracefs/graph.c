#include "collect/tracefs/graph.h"

#include <event-parse.h>
#include <string.h>

/* Deeper than any call of the program, so that a reader which lacks the entry passes over the exit. */
#define NO_DEPTH (SPAN_INHERITED - 1)

void kernel_graph_deinit(struct kernel_graph *graph)
{
    id_map_deinit(&graph->functions);
}

/*
 * Adds a kernel function to the catalog, and returns its id, or 0 if there is no room. Each function is a
 * module of its own, because a trace needs few of the kernel's 100,000 names.
 */
static uint32_t publish_function(struct trail *trail, uint64_t address, const char *name)
{
    static const char start_of_strings[] = "\0kernel";
    struct catalog_module *module = trail_catalog_reserve(
        trail, sizeof *module + sizeof(struct catalog_function) + sizeof start_of_strings + strlen(name) + 1);
    uint32_t id = FETCH_ADD(trail->header->functions_named, 1) + 1;
    if (!module || id >= FUNCTION_ID_MASK)
        return 0;
    *module = (struct catalog_module){.key = address, .first_function = id, .function_count = 1, .path = 1};
    struct catalog_function *function = (struct catalog_function *)(module + 1);
    *function = (struct catalog_function){.address = address, .name = *name ? sizeof start_of_strings : 0};
    stpcpy(mempcpy(function + 1, start_of_strings, sizeof start_of_strings), name);
    trail_catalog_publish(module, CATALOG_MODULE);
    return id;
}

static uint32_t function_at(struct kernel_graph *graph, struct tep_handle *tep, uint64_t address)
{
    const struct id_map_cell *known = id_map_find(&graph->functions, (uint32_t)address | 1);
    if (known)
        return known->value;
    const char *name = tep_find_function(tep, address);
    uint32_t id = publish_function(&graph->pipeline->writer.instance->live->trail, address, name ? name : "");
    id_map_add(&graph->functions, (uint32_t)address | 1, id);
    return id;
}

static void close_call(struct kernel_graph *graph, const struct kernel_record *record, enum wide_type type)
{
    struct collector_writer *writer = &graph->pipeline->writer;
    const struct kernel_call *call = &record->task->calls.items[--record->task->calls.count];
    collector_write_wide(
        writer, &record->origin, type, call->entry.function,
        span_make(max_u64(record->origin.time, writer->last_time) - call->entry.time, NO_DEPTH));
}

/* Ends all but the first `outer` of the task's open calls, whose exits were lost. */
static void abandon_all_but(struct kernel_graph *graph, const struct kernel_record *record, size_t outer)
{
    while (record->task->calls.count > outer)
        close_call(graph, record, WIDE_ABANDONED);
}

void kernel_graph_take_entry(struct kernel_graph *graph, const struct kernel_record *record)
{
    const struct live_instance *instance = graph->pipeline->writer.instance;
    struct kernel_call call = {.address = (uint64_t)kernel_record_number(record, "func"),
                               .entry.depth = (uint32_t)kernel_record_number(record, "depth")};
    abandon_all_but(graph, record, open_calls_around(OPEN_CALLS(record->task->calls), call.entry.depth));
    if (record->task->is_launching || !origin_is_open(&record->origin, instance) ||
        !live_instance_admits(instance, PIDS_FOR_FUNCTIONS, record->task->tid))
        return;
    call.entry.function = function_at(graph, record->event->tep, call.address);
    call.entry.time = collector_write_entry(&graph->pipeline->writer, &record->origin, call.entry.function);
    record->task->has_records = true;
    ARRAY_PUSH(record->task->calls, call);
}

void kernel_graph_take_exit(struct kernel_graph *graph, const struct kernel_record *record)
{
    struct known_task *task = record->task;
    uint32_t depth = (uint32_t)kernel_record_number(record, "depth");
    struct pairing pairing =
        pair_exit(OPEN_CALLS(task->calls), (struct exit_clues){{.depth = depth}, .has_depth = true});
    bool is_own_exit = pairing.has_entry && task->calls.items[pairing.outer].address ==
                                                (uint64_t)kernel_record_number(record, "func");
    abandon_all_but(graph, record, pairing.outer + is_own_exit);
    if (is_own_exit)
        close_call(graph, record, WIDE_EXIT);
}
