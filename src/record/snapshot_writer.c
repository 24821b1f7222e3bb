#include "record/snapshot_writer.h"

#include "base/io.h"
#include "base/text.h"
#include "probe/result_types.h"
#include "record/output_file.h"
#include "record/recorder.h"
#include "shm/collector.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <string.h>
#include <unistd.h>

#define POLL_NS (2 * NS_PER_MS)
#define EXTENSION ".trail"

struct keeper {
    const struct live_instance *instance;
    struct snapshot_log *log;
    struct history *history;
    caveat_callback *say;
    char *stem;
    const char *extension;
    char *command;

    uint16_t turn;   /* the next to read */
    uint32_t number; /* the last of the numbered snapshots that has been dealt with */
    uint32_t missed;
    uint64_t worst_ns; /* likewise */
    char *worst_sentence;
    char *worst_path; /* NULL until one has been saved */
    /* Descriptors that keep its files marked as being written, so that no other recording takes them for old.
     */
    ARRAY(int) held;
    int held_worst;
    bool has_failed;
};

/* `number` is 0 for the worst. The caller frees it. */
static char *path_of(const struct keeper *keeper, uint32_t number)
{
    return number ? string_format("%s-%u%s", keeper->stem, number, keeper->extension)
                  : string_format("%s-worst%s", keeper->stem, keeper->extension);
}

/* An earlier recording's snapshots must not pass for this one's. */
static void set_old_files_aside(const struct keeper *keeper)
{
    for (uint32_t number = 0;; number++) {
        AUTO_FREE char *path = path_of(keeper, number);
        int result = output_file_set_aside(path);
        if (result == -EBUSY || (result < 0 && number))
            return;
    }
}

struct keeper *keeper_create(const struct live_instance *instance, const char *path, const char *command,
                             caveat_callback *say)
{
    struct keeper *keeper = allocate_zeroed(1, sizeof *keeper);
    size_t stem = excess_over(strlen(path), strlen(EXTENSION));
    bool has_extension = strcmp(path + stem, EXTENSION) == 0;
    *keeper = (struct keeper){
        .instance = instance,
        .log = &instance->live->trail.header->snapshots,
        .history = history_create(instance),
        .say = say,
        .stem = string_format("%.*s", has_extension ? (int)stem : INT_MAX, path),
        .extension = has_extension ? EXTENSION : "",
        .command = string_copy(command),
        .held_worst = -1,
    };
    set_old_files_aside(keeper);
    return keeper;
}

void keeper_destroy(struct keeper *keeper)
{
    history_destroy(keeper->history);
    for (size_t i = 0; i < keeper->held.count; i++)
        close_pointed_to(&keeper->held.items[i]);
    close_pointed_to(&keeper->held_worst);
    free(keeper->held.items);
    free(keeper->worst_path);
    free(keeper->worst_sentence);
    free(keeper->command);
    free(keeper->stem);
    free(keeper);
}

const struct history *keeper_history(const struct keeper *keeper)
{
    return keeper->history;
}

/* The caller frees it. */
static char *describe(const struct keeper *keeper, const struct snapshot_note *note)
{
    struct symbols symbols = {0};
    symbols_load(&symbols, &keeper->instance->live->trail);
    const struct event_type *event = symbols_event(&symbols, note->event);
    const char *function = symbols_label(&symbols, note->function)->text;
    bool is_long = note->duration_ns >= NS_PER_MS;
    AUTO_FREE char *cause =
        note->duration_ns
            ? string_format("%s took %.3f %s", function,
                            (double)note->duration_ns / (double)(is_long ? NS_PER_MS : NS_PER_US),
                            is_long ? "ms" : "us")
        : note->function ? string_format("%s was called", function)
        : event          ? string_format("%s fired", event->label)
                         : string_copy("a snapshot was asked for");
    symbols_deinit(&symbols);
    AUTO_FREE char *thread =
        note->tid ? string_format(" in %.*s-%u", THREAD_NAME_BYTES, note->name, note->tid) : string_copy("");
    return string_format("%s%s%s", cause, thread,
                         history_reach(keeper->history, note->cpu, note->time) == REACH_PART
                             ? "; much of what led up to it was overwritten before it could be saved"
                             : "");
}

/* Returns the name that the file got, which the caller frees, or NULL. `held` gets a descriptor of it. */
static char *save(struct keeper *keeper, const char *path, uint64_t until, const char *cause, int *held)
{
    struct error error;
    struct output_file file;
    int result = output_file_open(&file, path, &error);
    *held = -1;
    if (result == 0) {
        result_types_publish(keeper->instance);
        result =
            recorder_copy_history(keeper->instance, keeper->history, until, file.fd, keeper->command, cause)
                .failure;
        if (result < 0)
            output_file_discard(&file);
        else
            *held = fcntl(file.fd, F_DUPFD_CLOEXEC, 0);
        if (result < 0 || (result = output_file_close(&file)) < 0)
            error_format(&error, "cannot write %s: %s; free some space", file.name, strerror(-result));
    }
    if (result < 0)
        keeper->say(error.text);
    keeper->has_failed |= result < 0;
    return result == 0 ? string_copy(file.name) : NULL;
}

static bool read_note(const struct snapshot_note *shared, struct snapshot_note *note)
{
    uint32_t number = LOAD_ACQUIRE(shared->number);
    *note = *shared;
    __atomic_thread_fence(__ATOMIC_ACQUIRE);
    return number && note->number == number && LOAD(shared->number) == number;
}

/* Whether all of its records have been read. */
static bool is_due(const struct keeper *keeper, const struct snapshot_note *note)
{
    return (int16_t)(keeper->turn - note->turn) > 0;
}

static uint32_t last_number(const struct keeper *keeper)
{
    return (uint32_t)min_u64(LOAD(keeper->log->counts[SNAPSHOT_NUMBERED]),
                             keeper->instance->settings.max_snapshots);
}

static void save_numbered(struct keeper *keeper, bool is_end)
{
    for (uint32_t number; (number = keeper->number + 1) <= last_number(keeper); keeper->number++) {
        struct snapshot_note note;
        bool is_whole = read_note(&keeper->log->notes[SNAPSHOT_NUMBERED][number % SNAPSHOT_NOTES], &note) &&
                        note.number >= number;
        if (!is_end && (!is_whole || (note.number == number && !is_due(keeper, &note))))
            return;
        if (!is_whole || note.number != number ||
            history_reach(keeper->history, note.cpu, note.time) == REACH_NONE) {
            keeper->missed++;
            continue;
        }
        AUTO_FREE char *path = path_of(keeper, number - keeper->missed);
        AUTO_FREE char *cause = describe(keeper, &note);
        int held;
        AUTO_FREE char *name = save(keeper, path, note.time, cause, &held);
        if (held < getdtablesize() / 2)
            ARRAY_PUSH(keeper->held, held);
        else
            close_pointed_to(&held);
        AUTO_FREE char *sentence = name ? string_format("saved %s: %s", name, cause) : NULL;
        if (sentence)
            keeper->say(sentence);
    }
}

/* A later one is written beside the file, so that there is a whole one at any time. */
static bool replace_worst(struct keeper *keeper, uint64_t until, const char *cause)
{
    AUTO_FREE char *path =
        keeper->worst_path ? string_format("%s.%d", keeper->worst_path, getpid()) : path_of(keeper, 0);
    int held;
    AUTO_FREE char *name = save(keeper, path, until, cause, &held);
    if (name && !keeper->worst_path)
        keeper->worst_path = string_copy(name);
    bool is_saved = name && rename(name, keeper->worst_path) == 0;
    close_pointed_to(is_saved ? &keeper->held_worst : &held);
    keeper->held_worst = is_saved ? held : keeper->held_worst;
    return is_saved;
}

static void save_worst(struct keeper *keeper)
{
    struct snapshot_note worst = {0};
    for (size_t i = 0; i < SNAPSHOT_NOTES; i++) {
        struct snapshot_note note;
        if (read_note(&keeper->log->notes[SNAPSHOT_WORST][i], &note) && note.duration_ns > worst.duration_ns)
            worst = note;
    }
    if (worst.duration_ns <= keeper->worst_ns || !is_due(keeper, &worst))
        return;
    keeper->worst_ns = worst.duration_ns;
    AUTO_FREE char *cause = describe(keeper, &worst);
    bool is_saved = history_reach(keeper->history, worst.cpu, worst.time) != REACH_NONE &&
                    replace_worst(keeper, worst.time, cause);
    AUTO_FREE char *path = keeper->worst_path ? string_copy(keeper->worst_path) : path_of(keeper, 0);
    free(keeper->worst_sentence);
    keeper->worst_sentence =
        is_saved ? string_format("saved %s: %s", path, cause)
                 : string_format("the worst call could not be saved, and any %s is of an earlier one: %s",
                                 path, cause);
}

static void read_turn(struct keeper *keeper, bool is_end)
{
    feed_await(keeper->instance->live, keeper->instance->index);
    bool is_intact = history_add_turn(keeper->history, keeper->turn++);
    STORE_RELEASE(keeper->log->turns_saved, keeper->turn);
    if (is_intact) {
        save_worst(keeper);
        save_numbered(keeper, is_end);
    }
}

uint64_t keeper_poll(struct keeper *keeper)
{
    if (keeper->turn != instance_choice(keeper->instance->head).turn) {
        read_turn(keeper, false);
        return 0;
    }
    save_worst(keeper);
    save_numbered(keeper, false);
    struct scene scene = live_instance_scene(keeper->instance);
    return snapshot_is_pending(&scene) && snapshot_turn(&scene, live_instance_now(keeper->instance), false)
               ? 0
               : POLL_NS;
}

bool keeper_finish(struct keeper *keeper)
{
    for (uint16_t last = instance_choice(keeper->instance->head).turn; keeper->turn != (uint16_t)(last + 1);)
        read_turn(keeper, keeper->turn == last);
    history_finish(keeper->history);
    uint32_t later = LOAD(keeper->log->counts[SNAPSHOT_NUMBERED]) - last_number(keeper);
    AUTO_FREE char *counted = string_format("%u more snapshot%s only counted; --max-snapshots saves more",
                                            later, later == 1 ? " was" : "s were");
    AUTO_FREE char *missed =
        string_format("%u snapshot%s overwritten before there was time to save; -b keeps more",
                      keeper->missed, keeper->missed == 1 ? " was" : "s were");
    if (keeper->worst_sentence)
        keeper->say(keeper->worst_sentence);
    if (later)
        keeper->say(counted);
    if (keeper->missed)
        keeper->say(missed);
    if (!keeper->worst_ns && !last_number(keeper) && !later)
        keeper->say("no snapshot was taken: no call that could be timed was slow enough while tracing was "
                    "on, and nothing else asked for one");
    return !keeper->has_failed;
}
