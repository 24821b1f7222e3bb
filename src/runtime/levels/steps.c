#include "runtime/levels/steps.h"

#include "base/pages.h"
#include "runtime/core/thread.h"
#include "runtime/hooks/writer.h"
#include "runtime/patch/choice.h"
#include "runtime/patch/modules.h"

#include <string.h>

/* A function that has gone down stays there for this long, and twice as long each time that it comes back. */
#define SHORTEST_HOLD_NS NS_PER_S
#define MOST_DOUBLINGS 8

static struct levels_state *const state = &levels_state;

struct site_census {
    uint32_t sites;
    uint32_t id_limit;
};

static void count_site(struct site *site, void *context)
{
    struct site_census *census = context;
    census->sites++;
    census->id_limit = (uint32_t)max_u64(census->id_limit, site->function + 1);
}

/* Returns the new pages, or NULL if the old ones must do. */
static void *enlarge(void *old, size_t old_size, size_t used, size_t size)
{
    void *pages = pages_create(size);
    if (pages && old) {
        memcpy(pages, old, used);
        pages_destroy(old, old_size);
    }
    return pages;
}

bool steps_prepare(void)
{
    if (!state->tables && !(state->tables = pages_create(sizeof *state->tables)))
        return false;
    if (state->facts && state->image == runtime.image)
        return true;
    struct site_census census = {.id_limit = 1};
    modules_visit_sites(count_site, &census);
    size_t old_size = state->id_limit * sizeof *state->numbers;
    if (census.id_limit > state->id_limit) {
        uint32_t *numbers = enlarge(state->numbers, old_size, old_size, census.id_limit * sizeof *numbers);
        if (!numbers)
            return false;
        state->numbers = numbers;
        state->id_limit = census.id_limit;
    }
    /* The facts of unloaded modules stay, so there may be more facts than sites. */
    state->count = (uint32_t)max_u64(state->count, 1);
    uint32_t capacity = (uint32_t)min_u64(state->count + census.sites, state->id_limit);
    if (capacity > state->capacity) {
        struct call_facts *facts = enlarge(state->facts, state->capacity * sizeof *facts,
                                           state->count * sizeof *facts, capacity * sizeof *facts);
        if (!facts)
            return false;
        state->facts = facts;
        state->capacity = capacity;
    }
    state->image = runtime.image;
    return true;
}

static void reset_site(struct site *site, void *unused)
{
    (void)unused;
    site->stepped_to = LEVEL_TIMED;
}

void steps_forget(void)
{
    /* No site has moved unless there are facts. */
    if (state->facts)
        modules_visit_sites(reset_site, NULL);
    pages_destroy(state->facts, state->capacity * sizeof *state->facts);
    pages_destroy(state->numbers, state->id_limit * sizeof *state->numbers);
    pages_destroy(state->tables, sizeof *state->tables);
    state->facts = NULL;
    state->numbers = NULL;
    state->tables = NULL;
    state->count = state->capacity = state->id_limit = 0;
    state->has_wishes = state->has_counted = state->has_backlog_steps = false;
}

uint32_t steps_number(uint32_t function)
{
    if (function >= state->id_limit || !function)
        return 0;
    if (!state->numbers[function] && state->count < state->capacity) {
        state->facts[state->count].function = function;
        state->numbers[function] = state->count++;
    }
    return state->numbers[function];
}

static struct call_facts *facts_of(const struct site *site)
{
    uint32_t number = site->function < state->id_limit ? state->numbers[site->function] : 0;
    return number ? &state->facts[number] : NULL;
}

static bool owns_row(uint32_t row)
{
    return LOAD(runtime.trail.header->shadow_stack_owners[row]) == process_owner_mark();
}

void steps_provide_counters(void)
{
    for (uint32_t row = 0; row < SHADOW_STACK_COUNT && state->has_counted; row++)
        if (owns_row(row))
            call_counters_provide_row(&runtime.trail, row);
}

static void add_row(uint64_t *sums, uint32_t row, uint32_t columns, uint64_t sign)
{
    for (uint32_t column = 0; column < columns; column++)
        sums[column] += sign * LOAD(trail_call_counters(&runtime.trail)->own[row][column]);
}

/*
 * A row holds the counts of its earlier owners too. So one that the process has gained or lost since the last
 * round counts as unchanged.
 */
static void read_counters(struct level_tables *tables)
{
    const struct call_counter_index *index = &runtime.trail.header->call_counters;
    uint32_t columns = call_counters_in_use(&runtime.trail);
    memcpy(tables->counted_seen, tables->counted, columns * sizeof *tables->counted);
    memset(tables->counted, 0, columns * sizeof *tables->counted);
    for (uint32_t row = 0; row < SHADOW_STACK_COUNT; row++) {
        bool was_own = tables->is_own_row[row];
        bool is_free = !LOAD(runtime.trail.header->shadow_stack_owners[row]);
        tables->is_own_row[row] =
            LOAD_ACQUIRE(index->has_memory[row]) && (owns_row(row) || (was_own && is_free));
        if (tables->is_own_row[row])
            add_row(tables->counted, row, columns, 1);
        if (tables->is_own_row[row] != was_own)
            add_row(tables->counted_seen, row, columns, was_own ? UINT64_MAX : 1);
    }
}

static uint32_t take_calls(struct site *site)
{
    /* Threads may lose each other's counts, so `calls` can even go back. */
    uint32_t calls = LOAD(site->calls);
    int64_t recent = (int32_t)(calls - site->calls_seen);
    site->calls_seen = calls;
    if (site->level == LEVEL_COUNTED)
        recent =
            (int64_t)(state->tables->counted[site->counter] - state->tables->counted_seen[site->counter]);
    return recent > 0 && site_is_expendable(site) ? (uint32_t)min_u64(recent, UINT32_MAX) : 0;
}

static void survey_site(struct site *site, void *unused)
{
    (void)unused;
    uint32_t calls = take_calls(site);
    if (calls)
        steps_number(site->function);
    struct call_facts *facts = facts_of(site);
    if (!facts)
        return;
    facts->calls = calls;
    facts->levels = site->levels;
    facts->level = site->level;
    facts->is_planted = site->entry.is_planted;
}

void steps_survey(void)
{
    if (state->has_counted)
        read_counters(state->tables);
    FOR_EACH_FACTS(facts)
    facts->calls = facts->levels = 0;
    modules_visit_sites(survey_site, NULL);
}

static void want(struct call_facts *facts, enum step_cause cause, enum call_level level)
{
    state->has_wishes |= facts->wanted[cause] != level;
    facts->wanted[cause] = (uint8_t)level;
}

void steps_follow_others(void)
{
    struct cursor entries = trail_catalog(&runtime.trail);
    size_t size = cursor_left(&entries);
    cursor_take(&entries, state->catalog_seen);
    state->catalog_seen = size;
    uint32_t type;
    for (struct cursor payload; catalog_next(&entries, &type, &payload);) {
        struct catalog_steps head;
        if (type != CATALOG_STEPS || !cursor_read(&payload, sizeof head, &head) || head.pid == process.pid)
            continue;
        for (struct catalog_step step; head.count-- && cursor_read(&payload, sizeof step, &step);) {
            uint32_t number =
                step.cause < CAUSE_BACKLOG && step.level < LEVEL_COUNT ? steps_number(step.function) : 0;
            struct call_facts *facts = &state->facts[number];
            if (number && step.level > facts->wanted[step.cause])
                steps_lower(facts, step.cause, step.level);
        }
    }
}

void steps_lower(struct call_facts *facts, enum step_cause cause, enum call_level level)
{
    want(facts, cause, level);
    if (cause == CAUSE_LIGHT)
        return;
    facts->falls += facts->has_risen && facts->falls < MOST_DOUBLINGS;
    facts->has_risen = false;
    facts->held_until_ns = clock_read(NULL, CLOCK_MONOTONIC) + (SHORTEST_HOLD_NS << facts->falls);
}

void steps_raise(struct call_facts *facts, enum step_cause cause, enum call_level level)
{
    want(facts, cause, level);
    facts->has_risen |= cause != CAUSE_LIGHT;
}

/* The lowest level that is wanted and that the site may have, with its cause. */
static struct catalog_step step_for(const struct site *site, const struct call_facts *facts)
{
    struct catalog_step step = {site->function, LEVEL_TIMED, site->step_cause};
    for (enum step_cause cause = 0; cause < CAUSE_COUNT; cause++) {
        enum call_level level = facts->wanted[cause];
        if (level > step.level && (site->levels >> level & 1) &&
            (cause != CAUSE_BUDGET || site_is_expendable(site)))
            step = (struct catalog_step){site->function, level, cause};
    }
    step.level = max_u64(step.level, __builtin_ctz(site->levels | 1 << LEVEL_OFF));
    return step;
}

struct step_list {
    struct catalog_step *steps; /* NULL while they are only being counted */
    struct steps_taken taken;
};

static void step_site(struct site *site, void *context)
{
    struct step_list *stepping = context;
    const struct call_facts *facts = site->wanted_bits ? facts_of(site) : NULL;
    if (!facts)
        return;
    struct catalog_step step = step_for(site, facts);
    if (step.level == site->level)
        return;
    if (stepping->steps) {
        enum call_level old = site->level;
        choice_step(site, step.level);
        site->step_cause = step.cause;
        step.level = site->level;
        if (step.level == old)
            return;
        stepping->taken.needs_switch |= old >= LEVEL_COUNTED || step.level >= LEVEL_COUNTED;
        state->has_counted |= step.level == LEVEL_COUNTED;
        stepping->steps[stepping->taken.count] = step;
    }
    stepping->taken.count++;
}

struct steps_taken steps_take(void)
{
    struct step_list stepping = {0};
    if (state->has_wishes)
        modules_visit_sites(step_site, &stepping);
    state->has_wishes = false;
    struct catalog_steps *head =
        stepping.taken.count
            ? trail_catalog_reserve(&runtime.trail,
                                    sizeof *head + stepping.taken.count * sizeof *stepping.steps)
            : NULL;
    if (!head)
        return (struct steps_taken){0};
    uint64_t now = writer_now(NULL, runtime.functions.instance);
    stepping = (struct step_list){.steps = (struct catalog_step *)(head + 1)};
    modules_visit_sites(step_site, &stepping);
    *head = (struct catalog_steps){now, process.pid, stepping.taken.count};
    trail_catalog_publish(head, CATALOG_STEPS);
    return stepping.taken;
}

uint32_t steps_cost(enum call_level level)
{
    struct function_mode mode = runtime.functions;
    struct clock_plan clock = function_settings()->buffer.clock;
    struct hook_path path = {
        .is_fast = lane_for_clock(clock) != NO_LANE && !mode.profiles && !mode.records_results &&
                   !top_settings()->traces_stack_use &&
                   !(level == LEVEL_TIMED && settings_record_all_arguments(function_settings())),
        .locks_rings = !runtime.has_rseq,
        .reads_posix_clock = clock.source == TICKS_POSIX,
    };
    return level_cost(level, path);
}
