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

struct snapshot_writer {
    const struct live_instance *instance;
    struct snapshot_log *log;
    struct history *history;
    caveat_callback *say;
    char *stem;
    const char *extension;
    char *command;

    uint16_t swap;   /* the next to read */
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
static char *path_of(const struct snapshot_writer *snapshot_writer, uint32_t number)
{
    return number ? string_format("%s-%u%s", snapshot_writer->stem, number, snapshot_writer->extension)
                  : string_format("%s-worst%s", snapshot_writer->stem, snapshot_writer->extension);
}

/* An earlier recording's snapshots must not pass for this one's. */
static void set_old_files_aside(const struct snapshot_writer *snapshot_writer)
{
    for (uint32_t number = 0;; number++) {
        AUTO_FREE char *path = path_of(snapshot_writer, number);
        int result = output_file_set_aside(path);
        if (result == -EBUSY || (result < 0 && number))
            return;
    }
}

struct snapshot_writer *snapshot_writer_create(const struct live_instance *instance, const char *path,
                                               const char *command, caveat_callback *say)
{
    struct snapshot_writer *snapshot_writer = allocate_zeroed(1, sizeof *snapshot_writer);
    size_t stem = excess_over(strlen(path), strlen(EXTENSION));
    bool has_extension = strcmp(path + stem, EXTENSION) == 0;
    *snapshot_writer = (struct snapshot_writer){
        .instance = instance,
        .log = &instance->live->trail.header->snapshots,
        .history = history_create(instance),
        .say = say,
        .stem = string_format("%.*s", has_extension ? (int)stem : INT_MAX, path),
        .extension = has_extension ? EXTENSION : "",
        .command = string_copy(command),
        .held_worst = -1,
    };
    set_old_files_aside(snapshot_writer);
    return snapshot_writer;
}

void snapshot_writer_destroy(struct snapshot_writer *snapshot_writer)
{
    history_destroy(snapshot_writer->history);
    for (size_t i = 0; i < snapshot_writer->held.count; i++)
        close_pointed_to(&snapshot_writer->held.items[i]);
    close_pointed_to(&snapshot_writer->held_worst);
    free(snapshot_writer->held.items);
    free(snapshot_writer->worst_path);
    free(snapshot_writer->worst_sentence);
    free(snapshot_writer->command);
    free(snapshot_writer->stem);
    free(snapshot_writer);
}

const struct history *snapshot_writer_history(const struct snapshot_writer *snapshot_writer)
{
    return snapshot_writer->history;
}

/* The caller frees it. */
static char *describe(const struct snapshot_writer *snapshot_writer, const struct snapshot_note *note)
{
    struct symbols symbols = {0};
    symbols_load(&symbols, &snapshot_writer->instance->live->trail);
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
                         history_reach(snapshot_writer->history, note->cpu, note->time) == REACH_PART
                             ? "; much of what led up to it was overwritten before it could be saved"
                             : "");
}

/* Returns the name that the file got, which the caller frees, or NULL. `held` gets a descriptor of it. */
static char *save(struct snapshot_writer *snapshot_writer, const char *path, uint64_t until,
                  const char *cause, int *held)
{
    struct error error;
    struct output_file file;
    int result = output_file_open(&file, path, &error);
    *held = -1;
    if (result == 0) {
        result_types_publish(snapshot_writer->instance);
        result = recorder_copy_history(snapshot_writer->instance, snapshot_writer->history, until, file.fd,
                                       snapshot_writer->command, cause)
                     .failure;
        if (result < 0)
            output_file_discard(&file);
        else
            *held = fcntl(file.fd, F_DUPFD_CLOEXEC, 0);
        if (result < 0 || (result = output_file_close(&file)) < 0)
            error_format(&error, "cannot write %s: %s; free some space", file.name, strerror(-result));
    }
    if (result < 0)
        snapshot_writer->say(error.text);
    snapshot_writer->has_failed |= result < 0;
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
static bool is_due(const struct snapshot_writer *snapshot_writer, const struct snapshot_note *note)
{
    return (int16_t)(snapshot_writer->swap - note->swap) > 0;
}

static uint32_t last_number(const struct snapshot_writer *snapshot_writer)
{
    return (uint32_t)min_u64(LOAD(snapshot_writer->log->counts[SNAPSHOT_NUMBERED]),
                             snapshot_writer->instance->settings.max_snapshots);
}

static void save_numbered(struct snapshot_writer *snapshot_writer, bool is_end)
{
    for (uint32_t number; (number = snapshot_writer->number + 1) <= last_number(snapshot_writer);
         snapshot_writer->number++) {
        struct snapshot_note note;
        bool is_whole =
            read_note(&snapshot_writer->log->notes[SNAPSHOT_NUMBERED][number % SNAPSHOT_NOTES], &note) &&
            note.number >= number;
        if (!is_end && (!is_whole || (note.number == number && !is_due(snapshot_writer, &note))))
            return;
        if (!is_whole || note.number != number ||
            history_reach(snapshot_writer->history, note.cpu, note.time) == REACH_NONE) {
            snapshot_writer->missed++;
            continue;
        }
        AUTO_FREE char *path = path_of(snapshot_writer, number - snapshot_writer->missed);
        AUTO_FREE char *cause = describe(snapshot_writer, &note);
        int held;
        AUTO_FREE char *name = save(snapshot_writer, path, note.time, cause, &held);
        if (held < getdtablesize() / 2)
            ARRAY_PUSH(snapshot_writer->held, held);
        else
            close_pointed_to(&held);
        AUTO_FREE char *sentence = name ? string_format("saved %s: %s", name, cause) : NULL;
        if (sentence)
            snapshot_writer->say(sentence);
    }
}

/* A later one is written beside the file, so that there is a whole one at any time. */
static bool replace_worst(struct snapshot_writer *snapshot_writer, uint64_t until, const char *cause)
{
    AUTO_FREE char *path = snapshot_writer->worst_path
                               ? string_format("%s.%d", snapshot_writer->worst_path, getpid())
                               : path_of(snapshot_writer, 0);
    int held;
    AUTO_FREE char *name = save(snapshot_writer, path, until, cause, &held);
    if (name && !snapshot_writer->worst_path)
        snapshot_writer->worst_path = string_copy(name);
    bool is_saved = name && rename(name, snapshot_writer->worst_path) == 0;
    close_pointed_to(is_saved ? &snapshot_writer->held_worst : &held);
    snapshot_writer->held_worst = is_saved ? held : snapshot_writer->held_worst;
    return is_saved;
}

static void save_worst(struct snapshot_writer *snapshot_writer)
{
    struct snapshot_note worst = {0};
    for (size_t i = 0; i < SNAPSHOT_NOTES; i++) {
        struct snapshot_note note;
        if (read_note(&snapshot_writer->log->notes[SNAPSHOT_WORST][i], &note) &&
            note.duration_ns > worst.duration_ns)
            worst = note;
    }
    if (worst.duration_ns <= snapshot_writer->worst_ns || !is_due(snapshot_writer, &worst))
        return;
    snapshot_writer->worst_ns = worst.duration_ns;
    AUTO_FREE char *cause = describe(snapshot_writer, &worst);
    bool is_saved = history_reach(snapshot_writer->history, worst.cpu, worst.time) != REACH_NONE &&
                    replace_worst(snapshot_writer, worst.time, cause);
    AUTO_FREE char *path =
        snapshot_writer->worst_path ? string_copy(snapshot_writer->worst_path) : path_of(snapshot_writer, 0);
    free(snapshot_writer->worst_sentence);
    snapshot_writer->worst_sentence =
        is_saved ? string_format("saved %s: %s", path, cause)
                 : string_format("the worst call could not be saved, and any %s is of an earlier one: %s",
                                 path, cause);
}

static void read_swap(struct snapshot_writer *snapshot_writer, bool is_end)
{
    collector_await(snapshot_writer->instance->live, snapshot_writer->instance->index);
    bool is_intact = history_add_swap(snapshot_writer->history, snapshot_writer->swap++);
    STORE_RELEASE(snapshot_writer->log->swaps_saved, snapshot_writer->swap);
    if (is_intact) {
        save_worst(snapshot_writer);
        save_numbered(snapshot_writer, is_end);
    }
}

uint64_t snapshot_writer_poll(struct snapshot_writer *snapshot_writer)
{
    if (snapshot_writer->swap != instance_choice(snapshot_writer->instance->head).swap) {
        read_swap(snapshot_writer, false);
        return 0;
    }
    save_worst(snapshot_writer);
    save_numbered(snapshot_writer, false);
    struct trigger_context context = live_instance_trigger_context(snapshot_writer->instance);
    return snapshot_is_pending(&context) &&
                   snapshot_swap_buffers(&context, live_instance_now(snapshot_writer->instance), false)
               ? 0
               : POLL_NS;
}

bool snapshot_writer_finish(struct snapshot_writer *snapshot_writer)
{
    for (uint16_t last = instance_choice(snapshot_writer->instance->head).swap;
         snapshot_writer->swap != (uint16_t)(last + 1);)
        read_swap(snapshot_writer, snapshot_writer->swap == last);
    history_finish(snapshot_writer->history);
    uint32_t later = LOAD(snapshot_writer->log->counts[SNAPSHOT_NUMBERED]) - last_number(snapshot_writer);
    AUTO_FREE char *counted = string_format("%u more snapshot%s only counted; --max-snapshots saves more",
                                            later, later == 1 ? " was" : "s were");
    AUTO_FREE char *missed =
        string_format("%u snapshot%s overwritten before there was time to save; -b keeps more",
                      snapshot_writer->missed, snapshot_writer->missed == 1 ? " was" : "s were");
    if (snapshot_writer->worst_sentence)
        snapshot_writer->say(snapshot_writer->worst_sentence);
    if (later)
        snapshot_writer->say(counted);
    if (snapshot_writer->missed)
        snapshot_writer->say(missed);
    if (!snapshot_writer->worst_ns && !last_number(snapshot_writer) && !later)
        snapshot_writer->say(
            "no snapshot was taken: no call that could be timed was slow enough while tracing was "
            "on, and nothing else asked for one");
    return !snapshot_writer->has_failed;
}
