/*
 * Works out how the calls of a log nest, and gives each entry the duration of its exit, which layout.c needs.
 * Entries and exits give the nesting. Indentation shows which of them are missing, but is used only if it has
 * survived being pasted.
 */
#include "format/import/log.h"

#include "base/text.h"
#include "event/pairing.h"
#include "ring/trace_buffer.h"

#include <errno.h>
#include <string.h>

/*
 * A call's first callee should be indented by one more level. Indentation is trusted if that holds at least
 * this many times for each time that the callee is not indented at all.
 */
#define STEPS_PER_FLAT 20

struct logged_call {
    struct call_entry entry; /* first, for OPEN_CALLS() */
    size_t item;             /* the index of its entry in the log */
};

struct log_stack {
    ARRAY(struct logged_call) open;
    uint32_t stretch; /* its current stretch, plus 1; 0 if it has none yet */
    uint32_t least_depth;
    uint32_t next_depth; /* for inspect_log(): the depth that a first callee would have, or 0 */
    uint32_t losses;     /* how many losses came before its last item */
    uint16_t cpu;
};

struct nesting {
    struct log *log;
    ARRAY(struct log_stack) stacks; /* by identity */
    ARRAY(bool) was_entered;        /* by name */
    bool is_indented;
    uint32_t losses;
    uint32_t last_loss[BUFFER_MAX_CPUS + 1]; /* its number, by CPU; the last is for losses on any CPU */
};

static struct log_stack *stack_of(struct nesting *nesting, const struct item *item)
{
    return ARRAY_AT(nesting->stacks, nesting->log->threads.items[item->thread].identity);
}

static void inspect_log(struct nesting *nesting)
{
    struct log *log = nesting->log;
    size_t steps = 0;
    size_t flats = 0;
    bool has_depths = false;
    uint64_t shortest = UNKNOWN_TIME;
    bool has_exits = false;
    for (size_t i = 0; i < log->items.count; i++) {
        const struct item *item = &log->items.items[i];
        if (item->kind != ITEM_ENTRY && item->kind != ITEM_EXIT)
            continue;
        struct log_stack *stack = stack_of(nesting, item);
        has_depths |= item->depth;
        has_exits |= item->kind == ITEM_EXIT;
        shortest = item->kind == ITEM_EXIT ? min_u64(shortest, item->value) : shortest;
        if (item->kind == ITEM_ENTRY) {
            log->has_entries = *ARRAY_AT(nesting->was_entered, item->name) = true;
            steps += stack->next_depth && item->depth == stack->next_depth;
            flats += item->depth + 1U == stack->next_depth;
        }
        stack->next_depth = item->kind == ITEM_ENTRY ? item->depth + 1U : 0;
    }
    nesting->is_indented = steps && flats * STEPS_PER_FLAT <= steps;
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

static void begin_stretch(struct log *log, struct log_stack *stack)
{
    ARRAY_PUSH(log->first_depths, 0);
    stack->stretch = (uint32_t)log->first_depths.count;
    stack->open.count = 0;
    stack->least_depth = UINT32_MAX;
}

static void close_innermost(struct log *log, struct log_stack *stack, struct item exit)
{
    struct item *entry = &log->items.items[stack->open.items[--stack->open.count].item];
    exit.name = entry->name;
    /* From here on an entry has the duration too. */
    entry->value = exit.value;
    log_add(log, exit);
}

/* Adds an exit for all but the first `outer` of the open calls. `cause` has shown that theirs are missing. */
static void abandon_all_but(struct log *log, struct log_stack *stack, size_t outer, struct item cause)
{
    cause.kind = ITEM_ABANDONED;
    cause.time = cause.value = UNKNOWN_TIME;
    while (stack->open.count > outer)
        close_innermost(log, stack, cause);
}

/* Whether the word after a closing brace names a function. If it is unlikely to, it is somebody's remark. */
static bool names_function(struct nesting *nesting, uint32_t name)
{
    if (name == NO_NAME)
        return false;
    const char *text = nesting->log->functions.names.items[name];
    return *ARRAY_AT(nesting->was_entered, name) ||
           (strpbrk(text, "_:.") && !strchr("0123456789", *text) && !strchr(".:", text[strlen(text) - 1]));
}

static void take_exit(struct nesting *nesting, struct log_stack *stack, struct item exit)
{
    struct log *log = nesting->log;
    exit.value = exit.value < LOG_MAX_NS ? exit.value : UNKNOWN_TIME;
    struct pairing pairing = pair_exit(OPEN_CALLS(stack->open),
                                       (struct exit_clues){{.function = exit.name, .depth = exit.depth},
                                                           .has_function = names_function(nesting, exit.name),
                                                           .has_depth = nesting->is_indented});
    abandon_all_but(log, stack, pairing.outer + pairing.has_entry, exit);
    if (pairing.has_entry) {
        close_innermost(log, stack, exit);
        return;
    }
    /* This call cannot contain all the earlier ones, so the thread has run on a CPU that the log lacks. */
    if (nesting->is_indented && !stack->open.count && exit.depth >= stack->least_depth)
        begin_stretch(log, stack);
    exit.kind = ITEM_LONE_EXIT;
    exit.stretch = stack->stretch - 1;
    log->first_depths.items[exit.stretch] += !stack->open.count && log->has_entries;
    log_add(log, exit);
}

static bool follows_loss(const struct nesting *nesting, const struct log_stack *stack)
{
    if (nesting->log->has_slices && !stack->open.count)
        return false;
    return max_u64(nesting->last_loss[min_u64(stack->cpu, BUFFER_MAX_CPUS)],
                   nesting->last_loss[BUFFER_MAX_CPUS]) > stack->losses;
}

/* False if it is too deep. */
static bool take(struct nesting *nesting, struct item item)
{
    struct log *log = nesting->log;
    struct log_stack *stack = stack_of(nesting, &item);
    if (!stack->stretch || follows_loss(nesting, stack))
        begin_stretch(log, stack);
    stack->losses = nesting->losses;
    stack->cpu = item.cpu;
    item.stretch = stack->stretch - 1;
    if (item.kind == ITEM_ENTRY) {
        if (nesting->is_indented)
            abandon_all_but(log, stack, open_calls_around(OPEN_CALLS(stack->open), item.depth), item);
        item.value = UNKNOWN_TIME;
        ARRAY_PUSH(stack->open,
                   (struct logged_call){{.function = item.name, .depth = item.depth}, log->items.count});
    }
    if (item.kind == ITEM_EXIT)
        take_exit(nesting, stack, item);
    else
        log_add(log, item);
    if (item.kind == ITEM_ENTRY || item.kind == ITEM_EXIT)
        stack->least_depth = (uint32_t)min_u64(stack->least_depth, item.depth);
    return stack->open.count + log->first_depths.items[stack->stretch - 1] <= LOG_MAX_DEPTH &&
           (log->has_entries || item.depth <= LOG_MAX_DEPTH);
}

/*
 * After a loss, nothing is known of the stack of any thread that ran on that CPU, or of any thread at all if
 * the CPU is not known. Slices have neither names at their ends nor indentation to show what is missing, so
 * every loss ends all of them.
 */
static void take_loss(struct nesting *nesting, struct item loss)
{
    bool is_anywhere = loss.cpu == CPU_UNKNOWN || nesting->log->has_slices;
    nesting->losses++;
    nesting->last_loss[is_anywhere ? BUFFER_MAX_CPUS : loss.cpu] = nesting->losses;
    log_add(nesting->log, loss);
}

int log_nest(struct log *log, struct error *error)
{
    struct nesting nesting = {.log = log};
    inspect_log(&nesting);
    AUTO_FREE struct item *items = log->items.items;
    size_t count = log->items.count;
    memset(&log->items, 0, sizeof log->items);
    bool fits = true;
    for (size_t i = 0; i < count && fits && !log->is_full; i++) {
        if (items[i].kind == ITEM_LOST)
            take_loss(&nesting, items[i]);
        else
            fits = take(&nesting, items[i]);
    }
    for (size_t i = 0; i < nesting.stacks.capacity; i++)
        free(nesting.stacks.items[i].open.items);
    free(nesting.stacks.items);
    free(nesting.was_entered.items);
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
