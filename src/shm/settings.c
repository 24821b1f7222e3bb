/*
 * Copies, compares and hashes settings, as their rows in settings_list.h say.
 *
 * A hook that has been preempted may still be reading the destination of a copy (runtime/trail/apply.c). So a
 * value that serves as an index is checked before it is stored, and never afterwards.
 */
#include "shm/settings.h"

#include <string.h>

/* How one member is handled. With no traits it starts as zeros, and is copied and compared byte for byte. */
struct setting {
    size_t offset;
    size_t size;
    uint32_t initial;     /* for a uint32_t: its default */
    uint32_t limit;       /* for a uint32_t that is an index: a value that is not below this is copied as 0 */
    size_t text_bytes;    /* the member consists of strings, and each has this much room */
    bool affects_patches; /* after a change of it, each process chooses its functions' hooks anew */

    /* A member that is no plain value can replace any of the three operations. */
    void (*copy)(struct settings *to, const struct settings *from);
    bool (*equal)(const struct settings *a, const struct settings *b);
    uint64_t (*hash_for_patches)(uint64_t hash, const struct settings *settings);
};

static void copy_text(char *to, const char *from, size_t size)
{
    size_t length = 0;
    while (length < size - 1 && (to[length] = LOAD(from[length])))
        length++;
    to[length] = '\0';
}

static uint64_t hash_text(uint64_t hash, const char *text)
{
    return hash_bytes(hash, text, strlen(text) + 1);
}

static void copy_tracer(struct settings *to, const struct settings *from)
{
    struct tracer_traits tracer = tracer_traits_load(&from->tracer);
    __atomic_store(&to->tracer, &tracer, __ATOMIC_RELAXED);
}

static uint64_t hash_options(uint64_t hash, const struct settings *settings)
{
    uint64_t options = settings->options &
                       (OPTION_FUNC_STACK_TRACE | OPTION_LIBRARY_CALLS | OPTION_LIGHT | OPTION_KERNEL_GRAPH |
                        OPTION_GRAPH_ARGS | OPTION_FUNC_ARGS | OPTION_GRAPH_RETADDR | OPTION_PYTHON);
    return hash_bytes(hash, &options, sizeof options);
}

/* A threshold needs a hook of its own, but that hook is the same for any value. */
static uint64_t hash_thresh(uint64_t hash, const struct settings *settings)
{
    return hash_bytes(hash, &(bool){settings->thresh_ticks != 0}, sizeof(bool));
}

static void copy_triggers(struct settings *to, const struct settings *from)
{
    for (unsigned slot = 0; slot < TRIGGER_LIMIT; slot++) {
        struct trigger trigger;
        memcpy(&trigger, &from->triggers[slot], sizeof trigger);
        trigger.action %= TRIGGER_ACTION_COUNT;
        memcpy(&to->triggers[slot], &trigger, sizeof trigger);
    }
}

static void copy_pids(struct settings *to, const struct settings *from)
{
    for (int list = 0; list < PID_LIST_COUNT; list++) {
        memcpy(to->pids[list].tids, from->pids[list].tids, sizeof to->pids[list].tids);
        to->pids[list].id = from->pids[list].id;
        to->pids[list].follows_since_ns = from->pids[list].follows_since_ns;
        STORE(to->pids[list].count, (uint32_t)min_u64(LOAD(from->pids[list].count), PID_LIST_LIMIT));
    }
}

static void copy_trigger_texts(struct settings *to, const struct settings *from)
{
    FOR_EACH_SLOT (slot, settings_triggers(to)) {
        struct trigger_text *text = &to->trigger_texts[slot];
        copy_text(text->subject, from->trigger_texts[slot].subject, sizeof text->subject);
        copy_text(text->target, from->trigger_texts[slot].target, sizeof text->target);
        copy_text(text->filter, from->trigger_texts[slot].filter, sizeof text->filter);
    }
}

static bool trigger_texts_equal(const struct settings *a, const struct settings *b)
{
    FOR_EACH_SLOT (slot, settings_triggers(a)) {
        const struct trigger_text *first = &a->trigger_texts[slot];
        const struct trigger_text *second = &b->trigger_texts[slot];
        if (strcmp(first->subject, second->subject) != 0 || strcmp(first->target, second->target) != 0 ||
            strcmp(first->filter, second->filter) != 0)
            return false;
    }
    return true;
}

static uint64_t hash_trigger_subjects(uint64_t hash, const struct settings *settings)
{
    FOR_EACH_SLOT (slot, settings->function_triggers)
        hash = hash_text(hash, settings->trigger_texts[slot].subject);
    return hash;
}

static const struct setting rows[] = {
#define WITH(...) __VA_ARGS__
#define SETTING(type, name, traits, ...)                                                                     \
    {.offset = offsetof(struct settings, name), .size = sizeof(type), traits},
#include "shm/settings_list.h"
#undef SETTING
#undef WITH
};

static const char *member_of(const struct settings *settings, const struct setting *row)
{
    return (const char *)settings + row->offset;
}

void settings_init(struct settings *settings)
{
    memset(settings, 0, sizeof *settings);
    for (size_t i = 0; i < COUNT_OF(rows); i++)
        if (rows[i].initial)
            memcpy((char *)settings + rows[i].offset, &rows[i].initial, sizeof rows[i].initial);
}

static void copy_member(const struct setting *row, char *to, const char *from)
{
    if (row->text_bytes) {
        for (size_t at = 0; at < row->size; at += row->text_bytes)
            copy_text(to + at, from + at, row->text_bytes);
    } else if (row->limit) {
        uint32_t value = LOAD(*(const uint32_t *)from);
        STORE(*(uint32_t *)to, value < row->limit ? value : 0);
    } else {
        memcpy(to, from, row->size);
    }
}

void settings_copy(struct settings *to, const struct settings *from)
{
    for (size_t i = 0; i < COUNT_OF(rows); i++) {
        if (rows[i].copy)
            rows[i].copy(to, from);
        else
            copy_member(&rows[i], (char *)to + rows[i].offset, member_of(from, &rows[i]));
    }
}

static bool members_equal(const struct setting *row, const char *a, const char *b)
{
    if (!row->text_bytes)
        return memcmp(a, b, row->size) == 0;
    for (size_t at = 0; at < row->size; at += row->text_bytes)
        if (strcmp(a + at, b + at) != 0)
            return false;
    return true;
}

bool settings_equal(const struct settings *a, const struct settings *b)
{
    for (size_t i = 0; i < COUNT_OF(rows); i++) {
        const struct setting *row = &rows[i];
        if (!(row->equal ? row->equal(a, b) : members_equal(row, member_of(a, row), member_of(b, row))))
            return false;
    }
    return true;
}

static uint64_t hash_member(uint64_t hash, const struct setting *row, const char *member)
{
    if (!row->text_bytes)
        return hash_bytes(hash, member, row->size);
    for (size_t at = 0; at < row->size; at += row->text_bytes)
        hash = hash_text(hash, member + at);
    return hash;
}

uint64_t settings_hash_for_patches(uint64_t hash, const struct settings *settings)
{
    for (size_t i = 0; i < COUNT_OF(rows); i++) {
        if (rows[i].hash_for_patches)
            hash = rows[i].hash_for_patches(hash, settings);
        else if (rows[i].affects_patches)
            hash = hash_member(hash, &rows[i], member_of(settings, &rows[i]));
    }
    return hash;
}

uint64_t settings_hash_for_frames(uint64_t hash, const struct settings *settings)
{
    hash = hash_bytes(hash, &settings->tracer.number, sizeof settings->tracer.number);
    hash = hash_bytes(hash, &settings->buffer.clock, sizeof settings->buffer.clock);
    for (int list = GLOBS_GRAPH_FUNCTION; list <= GLOBS_GRAPH_NOTRACE; list++)
        hash = hash_text(hash, settings->globs[list]);
    return hash;
}

uint64_t settings_triggers_for(const struct settings *settings, enum trigger_action action)
{
    uint64_t slots = 0;
    FOR_EACH_SLOT (slot, settings_triggers(settings))
        slots |= settings->triggers[slot].action == action ? slot_bit(slot) : 0;
    return slots;
}

bool settings_take_snapshots(const struct settings *settings)
{
    FOR_EACH_SLOT (slot, settings_triggers(settings))
        if (action_takes_snapshot(settings->triggers[slot].action))
            return true;
    return settings_hists_needing(settings, HIST_NEEDS_SNAPSHOTS);
}

unsigned settings_oldest_trigger(const struct settings *settings, uint64_t slots)
{
    uint64_t oldest = (uint64_t)__builtin_ctzll(slots);
    FOR_EACH_SLOT (slot, slots)
        oldest = settings->triggers[slot].id < settings->triggers[oldest].id ? slot : oldest;
    return (unsigned)oldest;
}

uint64_t settings_hists_needing(const struct settings *settings, enum hist_need need)
{
    uint64_t slots = 0;
    FOR_EACH_SLOT (slot, settings_triggers_for(settings, TRIGGER_HIST))
        slots |= settings->hists[slot].needs & need ? slot_bit(slot) : 0;
    return slots;
}

struct span settings_hist_text(const struct settings *settings, unsigned slot)
{
    for (const char *line = settings->hist_texts, *end; (end = strchr(line, '\n')); line = end + 1)
        if (*line == slot_mark(slot))
            return span_between(line + 1, end);
    return (struct span){settings->hist_texts + 1, 0};
}

bool settings_have_spans(const struct settings *top)
{
    for (size_t slot = 0; slot < SPAN_LIMIT; slot++)
        if (top->spans[slot][0])
            return true;
    return false;
}
