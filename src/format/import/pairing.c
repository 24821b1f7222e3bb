/*
 * Finds each exit's entry. Braces give the nesting. Indentation shows which of them are missing, but is used
 * only if it has survived being pasted.
 */
#include "format/import/log.h"

#include "base/text.h"
#include "ring/trace_buffer.h"

#include <errno.h>
#include <string.h>

/* Indentation is trusted if this many first callees stand one level in for each that does not move. */
#define STEPS_PER_FLAT 20

struct stack {
    ARRAY(size_t) entries; /* places among the paired items */
    uint32_t stretch;      /* plus 1; 0 if the next item begins one */
    uint32_t least_depth;
    uint32_t next_depth; /* while surveying: of a first callee, or 0 */
    uint32_t losses;     /* before its last item */
    uint16_t cpu;
};

struct pairing {
    struct log *log;
    ARRAY(struct stack) stacks; /* by identity */
    ARRAY(bool) was_entered;    /* by name */
    bool is_indented;
    uint32_t losses;
    uint32_t last_loss[BUFFER_MAX_CPUS + 1]; /* its number, on each CPU; and then of those that concern all */
};

static struct stack *stack_of(struct pairing *pairing, const struct item *item)
{
    return ARRAY_AT(pairing->stacks, pairing->log->threads.items[item->thread].identity);
}

static void analysis(struct pairing *pairing)
{
    struct log *log = pairing->log;
    size_t steps = 0;
    size_t flats = 0;
    bool has_depths = false;
    uint64_t shortest = UNKNOWN_TIME;
    bool has_exits = false;
    for (const struct item *item = log->items.items; item < log->items.items + log->items.count; item++) {
        if (item->kind != ITEM_ENTRY && item->kind != ITEM_EXIT)
            continue;
        struct stack *stack = stack_of(pairing, item);
        has_depths |= item->depth;
        has_exits |= item->kind == ITEM_EXIT;
        shortest = item->kind == ITEM_EXIT ? min_u64(shortest, item->value) : shortest;
        if (item->kind == ITEM_ENTRY) {
            log->has_entries = *ARRAY_AT(pairing->was_entered, item->name) = true;
            steps += stack->next_depth && item->depth == stack->next_depth;
            flats += item->depth + 1U == stack->next_depth;
        }
        stack->next_depth = item->kind == ITEM_ENTRY ? item->depth + 1U : 0;
    }
    pairing->is_indented = steps && flats * STEPS_PER_FLAT <= steps;
    if (log->has_entries || !has_exits)
        return;
    /* The log does not say what the threshold was, only that it was no higher than this. */
    log->thresh_ns = shortest < LOG_MAX_NS ? max_u64(shortest, 1) : 1;
    AUTO_FREE char *limit = text_of_duration(log->thresh_ns);
    ARRAY_PUSH(log->remarks,
               string_format("the log has exits alone, as under tracing_thresh, so it may lack any call "
                             "shorter than %s",
                             limit));
    if (!has_depths && log->functions.names.count > 1)
        ARRAY_PUSH(log->remarks, string_copy("the log has exits alone, and none is indented; if some called "
                                             "others, the self times are too high"));
}

static void begin_stretch(struct log *log, struct stack *stack)
{
    ARRAY_PUSH(log->first_depths, 0);
    stack->stretch = (uint32_t)log->first_depths.count;
    stack->entries.count = 0;
    stack->least_depth = UINT32_MAX;
}

static struct item *entry_at(const struct log *log, const struct stack *stack, size_t level)
{
    return &log->items.items[stack->entries.items[level - 1]];
}

static void close_innermost(struct log *log, struct stack *stack, struct item exit)
{
    struct item *entry = entry_at(log, stack, stack->entries.count--);
    exit.name = entry->name;
    /* From here on an entry has the duration too. */
    entry->value = exit.value;
    log_add(log, exit);
}

static void abandon_innermost(struct log *log, struct stack *stack, struct item cause)
{
    cause.kind = ITEM_ABANDONED;
    cause.time = cause.value = UNKNOWN_TIME;
    close_innermost(log, stack, cause);
}

static void abandon_from(struct log *log, struct stack *stack, uint32_t depth, struct item cause)
{
    while (stack->entries.count && entry_at(log, stack, stack->entries.count)->depth >= depth)
        abandon_innermost(log, stack, cause);
}

/* A word after a brace that can hardly be a function is somebody's remark. */
static bool names_function(struct pairing *pairing, uint32_t name)
{
    if (name == NO_NAME)
        return false;
    const char *text = pairing->log->functions.names.items[name];
    return *ARRAY_AT(pairing->was_entered, name) ||
           (strpbrk(text, "_:.") && !strchr("0123456789", *text) && !strchr(".:", text[strlen(text) - 1]));
}

/* 0 if its entry is missing. */
static size_t level_of_exit(struct pairing *pairing, const struct stack *stack, const struct item *exit)
{
    bool is_named = names_function(pairing, exit->name);
    for (size_t level = stack->entries.count; level; level--) {
        const struct item *entry = entry_at(pairing->log, stack, level);
        if ((!is_named || entry->name == exit->name) &&
            (!pairing->is_indented || entry->depth == exit->depth))
            return level;
    }
    return 0;
}

static void take_exit(struct pairing *pairing, struct stack *stack, struct item exit)
{
    struct log *log = pairing->log;
    exit.value = exit.value < LOG_MAX_NS ? exit.value : UNKNOWN_TIME;
    size_t level = level_of_exit(pairing, stack, &exit);
    if (level) {
        while (stack->entries.count > level)
            abandon_innermost(log, stack, exit);
        close_innermost(log, stack, exit);
        return;
    }
    if (pairing->is_indented)
        abandon_from(log, stack, exit.depth, exit);
    /* It cannot have called all that came before: the thread has been on a CPU that the log lacks. */
    if (pairing->is_indented && !stack->entries.count && exit.depth >= stack->least_depth)
        begin_stretch(log, stack);
    exit.kind = ITEM_LONE_EXIT;
    exit.stretch = stack->stretch - 1;
    log->first_depths.items[exit.stretch] += !stack->entries.count && log->has_entries;
    log_add(log, exit);
}

static bool follows_loss(const struct pairing *pairing, const struct stack *stack)
{
    if (pairing->log->has_slices && !stack->entries.count)
        return false;
    return max_u64(pairing->last_loss[min_u64(stack->cpu, BUFFER_MAX_CPUS)],
                   pairing->last_loss[BUFFER_MAX_CPUS]) > stack->losses;
}

/* False if it is too deep. */
static bool take(struct pairing *pairing, struct item item)
{
    struct log *log = pairing->log;
    struct stack *stack = stack_of(pairing, &item);
    if (!stack->stretch || follows_loss(pairing, stack))
        begin_stretch(log, stack);
    stack->losses = pairing->losses;
    stack->cpu = item.cpu;
    item.stretch = stack->stretch - 1;
    if (item.kind == ITEM_ENTRY) {
        if (pairing->is_indented)
            abandon_from(log, stack, item.depth, item);
        item.value = UNKNOWN_TIME;
        ARRAY_PUSH(stack->entries, log->items.count);
    }
    if (item.kind == ITEM_EXIT)
        take_exit(pairing, stack, item);
    else
        log_add(log, item);
    if (item.kind == ITEM_ENTRY || item.kind == ITEM_EXIT)
        stack->least_depth = (uint32_t)min_u64(stack->least_depth, item.depth);
    return stack->entries.count + log->first_depths.items[stack->stretch - 1] <= LOG_MAX_DEPTH &&
           (log->has_entries || item.depth <= LOG_MAX_DEPTH);
}

/*
 * Nothing is known of the stack of whoever ran there. That could be any thread, if the CPU is not known.
 * Slices have neither names at their ends nor indentation to show what is missing, so none goes on past any
 * loss.
 */
static void take_loss(struct pairing *pairing, struct item loss)
{
    bool is_anywhere = loss.cpu == CPU_UNKNOWN || pairing->log->has_slices;
    pairing->losses++;
    pairing->last_loss[is_anywhere ? BUFFER_MAX_CPUS : loss.cpu] = pairing->losses;
    log_add(pairing->log, loss);
}

int log_pair(struct log *log, struct error *error)
{
    struct pairing pairing = {.log = log};
    analysis(&pairing);
    AUTO_FREE struct item *items = log->items.items;
    size_t count = log->items.count;
    memset(&log->items, 0, sizeof log->items);
    bool fits = true;
    for (size_t i = 0; i < count && fits && !log->is_full; i++) {
        if (items[i].kind == ITEM_LOST)
            take_loss(&pairing, items[i]);
        else
            fits = take(&pairing, items[i]);
    }
    for (size_t i = 0; i < pairing.stacks.capacity; i++)
        free(pairing.stacks.items[i].entries.items);
    free(pairing.stacks.items);
    free(pairing.was_entered.items);
    if (!fits)
        return FAIL(error, EFBIG,
                    "its calls nest more than %d deep, which is the limit; are its closing braces missing?",
                    LOG_MAX_DEPTH);
    if (log->functions.names.count >= LOG_MAX_NAMES)
        return FAIL(error, EFBIG, "it has more than %u million names, which is the limit; cut it",
                    LOG_MAX_NAMES / 1000000);
    if (log->is_full)
        return FAIL(error, EFBIG,
                    "it has more than %d million records or %d kinds of events, which are the limits; cut it",
                    LOG_MAX_ITEMS / 1000000, EVENT_ID_LIMIT - FIRST_EVENT_ID);
    return 0;
}
