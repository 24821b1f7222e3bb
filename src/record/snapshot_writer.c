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

    uint16_t swap;     /* the number of the next buffer swap to read */
    uint32_t number;   /* the last of the numbered snapshots that has been dealt with */
    uint32_t missed;   /* numbered snapshots that were overwritten before they could be saved */
    uint64_t worst_ns; /* the longest of the worst calls that has been dealt with */
    char *worst_sentence;
    struct saved_snapshots *saved;
    char *worst_path; /* NULL until one has been saved */
    /* These descriptors keep the saved files locked, so that no other recording renames them to FILE.old.
     */
    ARRAY(int) held;
    int held_worst;
    int failure; /* the first */
};

/* `number` is 0 for the worst. The caller frees it. */
static char *path_of(const struct snapshot_writer *writer, uint32_t number)
{
    return number ? string_format("%s-%u%s", writer->stem, number, writer->extension)
                  : string_format("%s-worst%s", writer->stem, writer->extension);
}

/* An earlier recording's snapshots must not pass for this one's. */
static void set_old_files_aside(const struct snapshot_writer *writer)
{
    for (uint32_t number = 0;; number++) {
        AUTO_FREE char *path = path_of(writer, number);
        int result = output_file_set_aside(path);
        if (result == -EBUSY || (result < 0 && number))
            return;
    }
}

struct snapshot_writer *snapshot_writer_create(const struct live_instance *instance, const char *path,
                                               const char *command, caveat_callback *say,
                                               struct saved_snapshots *saved)
{
    struct snapshot_writer *writer = allocate_zeroed(1, sizeof *writer);
    size_t stem = excess_over(strlen(path), strlen(EXTENSION));
    bool has_extension = strcmp(path + stem, EXTENSION) == 0;
    *writer = (struct snapshot_writer){
        .instance = instance,
        .log = &instance->live->trail.header->snapshots,
        .history = history_create(instance),
        .say = say,
        .saved = saved,
        .stem = string_format("%.*s", has_extension ? (int)stem : INT_MAX, path),
        .extension = has_extension ? EXTENSION : "",
        .command = string_copy(command),
        .held_worst = -1,
    };
    set_old_files_aside(writer);
    return writer;
}

void snapshot_writer_destroy(struct snapshot_writer *writer)
{
    history_destroy(writer->history);
    for (size_t i = 0; i < writer->held.count; i++)
        close_pointed_to(&writer->held.items[i]);
    close_pointed_to(&writer->held_worst);
    free(writer->held.items);
    free(writer->worst_path);
    free(writer->worst_sentence);
    free(writer->command);
    free(writer->stem);
    free(writer);
}

const struct history *snapshot_writer_history(const struct snapshot_writer *writer)
{
    return writer->history;
}

/* The caller frees it. */
static char *describe_cause(struct symbols *symbols, const struct snapshot_note *note)
{
    const struct event_type *event = symbols_event(symbols, note->event);
    const char *function = event ? event->label : symbols_label(symbols, note->function)->text;
    if (event && note->is_maximum)
        return string_format("%s had a new maximum of %" PRIu64, event->label, note->duration_ns);
    if (note->duration_ns >= NS_PER_MS)
        return string_format("%s took %.3f ms", function, (double)note->duration_ns / NS_PER_MS);
    if (note->duration_ns)
        return string_format("%s took %.3f us", function, (double)note->duration_ns / NS_PER_US);
    if (note->function)
        return string_format("%s was called", function);
    return event ? string_format("%s fired", event->label) : string_copy("a snapshot was asked for");
}

/* The caller frees it. */
static char *describe(const struct snapshot_writer *writer, const struct snapshot_note *note)
{
    struct symbols symbols = {0};
    symbols_load(&symbols, &writer->instance->live->trail);
    AUTO_FREE char *cause = describe_cause(&symbols, note);
    symbols_deinit(&symbols);
    AUTO_FREE char *thread =
        note->tid ? string_format(" in %.*s-%u", THREAD_NAME_BYTES, note->name, note->tid) : string_copy("");
    return string_format("%s%s%s", cause, thread,
                         history_reach(writer->history, note->cpu, note->time) == REACH_PART
                             ? "; much of what led up to it was overwritten before it could be saved"
                             : "");
}

/* Returns the name that the file got, which the caller frees, or NULL. `held` gets a descriptor of it. */
static char *save(struct snapshot_writer *writer, const char *path, uint64_t until, const char *cause,
                  int *held)
{
    struct error error;
    struct output_file file;
    int result = output_file_open(&file, path, &error);
    *held = -1;
    if (result == 0) {
        result_types_publish(writer->instance);
        result =
            recorder_copy_history(writer->instance, writer->history, until, file.fd, writer->command, cause)
                .failure;
        if (result < 0)
            output_file_discard(&file);
        else
            *held = fcntl(file.fd, F_DUPFD_CLOEXEC, 0);
        if (result < 0 || (result = output_file_close(&file)) < 0)
            error_format(&error, "cannot write %s: %s; free some space", file.name, strerror(-result));
    }
    if (result < 0)
        writer->say(error.text);
    if (!writer->failure)
        writer->failure = result;
    return result == 0 ? string_copy(file.name) : NULL;
}

/* Whether the copy is whole. The acquire load of `number` pairs with the release store with which the note's
 * writer ends, and the second load shows a writer that has begun to reuse the note. */
static bool read_note(const struct snapshot_note *shared, struct snapshot_note *note)
{
    uint32_t number = LOAD_ACQUIRE(shared->number);
    *note = *shared;
    __atomic_thread_fence(__ATOMIC_ACQUIRE);
    return number && note->number == number && LOAD(shared->number) == number;
}

/* Whether all of the snapshot's records are in the history. */
static bool is_due(const struct snapshot_writer *writer, const struct snapshot_note *note)
{
    return (int16_t)(writer->swap - note->swap) > 0;
}

static uint32_t last_number(const struct snapshot_writer *writer)
{
    return (uint32_t)min_u64(LOAD(writer->log->counts[SNAPSHOT_NUMBERED]),
                             writer->instance->settings.max_snapshots);
}

static void save_numbered(struct snapshot_writer *writer, bool is_end)
{
    for (uint32_t number; (number = writer->number + 1) <= last_number(writer); writer->number++) {
        struct snapshot_note note;
        bool is_whole = read_note(&writer->log->notes[SNAPSHOT_NUMBERED][number % SNAPSHOT_NOTES], &note) &&
                        note.number >= number;
        if (!is_end && (!is_whole || (note.number == number && !is_due(writer, &note))))
            return;
        if (!is_whole || note.number != number ||
            history_reach(writer->history, note.cpu, note.time) == REACH_NONE) {
            writer->missed++;
            continue;
        }
        AUTO_FREE char *path = path_of(writer, number - writer->missed);
        AUTO_FREE char *cause = describe(writer, &note);
        int held;
        AUTO_FREE char *name = save(writer, path, note.time, cause, &held);
        if (held < getdtablesize() / 2)
            ARRAY_PUSH(writer->held, held);
        else
            close_pointed_to(&held);
        AUTO_FREE char *sentence = name ? string_format("saved %s: %s", name, cause) : NULL;
        if (!sentence)
            continue;
        writer->say(sentence);
        ARRAY_PUSH(writer->saved->paths, string_copy(name));
    }
}

/* A worse call is saved under another name and then renamed, so that there is a whole file at any time.
 * Returns whether it was saved. */
static bool replace_worst(struct snapshot_writer *writer, uint64_t until, const char *cause)
{
    AUTO_FREE char *path =
        writer->worst_path ? string_format("%s.%d", writer->worst_path, getpid()) : path_of(writer, 0);
    int held;
    AUTO_FREE char *name = save(writer, path, until, cause, &held);
    if (name && !writer->worst_path)
        writer->worst_path = string_copy(name);
    bool is_saved = name && rename(name, writer->worst_path) == 0;
    close_pointed_to(is_saved ? &writer->held_worst : &held);
    writer->held_worst = is_saved ? held : writer->held_worst;
    return is_saved;
}

static void save_worst(struct snapshot_writer *writer)
{
    struct snapshot_note worst = {0};
    for (size_t i = 0; i < SNAPSHOT_NOTES; i++) {
        struct snapshot_note note;
        if (read_note(&writer->log->notes[SNAPSHOT_WORST][i], &note) && note.duration_ns > worst.duration_ns)
            worst = note;
    }
    if (worst.duration_ns <= writer->worst_ns || !is_due(writer, &worst))
        return;
    writer->worst_ns = worst.duration_ns;
    AUTO_FREE char *cause = describe(writer, &worst);
    bool is_saved = history_reach(writer->history, worst.cpu, worst.time) != REACH_NONE &&
                    replace_worst(writer, worst.time, cause);
    AUTO_FREE char *path = writer->worst_path ? string_copy(writer->worst_path) : path_of(writer, 0);
    free(writer->worst_sentence);
    writer->worst_sentence =
        is_saved ? string_format("saved %s: %s", path, cause)
                 : string_format("the worst call could not be saved, and any %s is of an earlier one: %s",
                                 path, cause);
}

static void read_swap(struct snapshot_writer *writer, bool is_end)
{
    collector_await(writer->instance->live, writer->instance->index);
    bool is_intact = history_add_swap(writer->history, writer->swap++);
    STORE_RELEASE(writer->log->swaps_saved, writer->swap);
    if (is_intact) {
        save_worst(writer);
        save_numbered(writer, is_end);
    }
}

uint64_t snapshot_writer_poll(struct snapshot_writer *writer)
{
    if (writer->swap != instance_choice(writer->instance->head).swap) {
        read_swap(writer, false);
        return 0;
    }
    save_worst(writer);
    save_numbered(writer, false);
    struct trigger_context context = live_instance_trigger_context(writer->instance);
    return snapshot_is_pending(&context) &&
                   snapshot_swap_buffers(&context, live_instance_now(writer->instance), false)
               ? 0
               : POLL_NS;
}

int snapshot_writer_finish(struct snapshot_writer *writer)
{
    for (uint16_t last = instance_choice(writer->instance->head).swap; writer->swap != (uint16_t)(last + 1);)
        read_swap(writer, writer->swap == last);
    history_finish(writer->history);
    uint32_t later = LOAD(writer->log->counts[SNAPSHOT_NUMBERED]) - last_number(writer);
    AUTO_FREE char *counted = string_format("%u more snapshot%s only counted; --max-snapshots saves more",
                                            later, later == 1 ? " was" : "s were");
    AUTO_FREE char *missed =
        string_format("%u snapshot%s overwritten before there was time to save; -b keeps more",
                      writer->missed, writer->missed == 1 ? " was" : "s were");
    if (writer->worst_sentence)
        writer->say(writer->worst_sentence);
    if (writer->worst_path)
        ARRAY_PUSH(writer->saved->paths, string_copy(writer->worst_path));
    if (later)
        writer->say(counted);
    if (writer->missed)
        writer->say(missed);
    if (!writer->worst_ns && !last_number(writer) && !later)
        writer->say("no snapshot was taken: no call that could be timed was slow enough while tracing was "
                    "on, and nothing else asked for one");
    return writer->failure;
}
