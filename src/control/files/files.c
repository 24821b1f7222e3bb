#include "control/files/files.h"

#include "base/text.h"
#include "control/files/handlers.h"
#include "control/files/options.h"
#include "control/files/table.h"
#include "control/kernel_events.h"
#include "match/events.h"
#include "views/kernel_formats.h"

#include <errno.h>
#include <string.h>

/* Takes the next component off a path, skipping any slashes. The result is empty at the path's end. */
static struct span take_component(const char **path)
{
    *path += strspn(*path, "/");
    struct span component = {*path, strcspn(*path, "/")};
    *path += component.length;
    return component;
}

struct span path_take_instance(const char **path)
{
    const char *rest = *path;
    struct span name = span_is(take_component(&rest), "instances") ? take_component(&rest) : span_of("");
    *path = name.length ? rest : *path;
    return name;
}

typedef void name_callback(void *context, const char *name);

static void expand_placeholder(struct control *control, struct span pattern, const struct place *place,
                               name_callback *visit, void *context)
{
    size_t fixed = span_find(pattern, '<');
    struct span placeholder = span_after(pattern, fixed);
    uint32_t cpus = control->instance ? control->instance->buffer.place.shape.cpus : 0;
    for (uint32_t cpu = 0; span_is(placeholder, "<cpu>") && cpu < cpus; cpu++) {
        AUTO_FREE char *name = string_format("%.*s%u", (int)fixed, pattern.start, cpu);
        visit(context, name);
    }
    for (size_t i = 0; span_is(placeholder, "<builtin>") && i < KERNEL_EVENT_COUNT; i++)
        visit(context, kernel_events[i].name);
    for (size_t i = 0; span_is(placeholder, "<option>") && option_name(i); i++)
        visit(context, option_name(i));
    if (span_is(placeholder, "<system>"))
        kernel_visit_unprefixed_systems(control, visit, context);
    if (span_is(placeholder, "<event>"))
        kernel_visit_unprefixed_events(control, place->system, visit, context);
    if (span_is(placeholder, "<system>") || span_is(placeholder, "<event>")) {
        AUTO_EVENTS struct event_list events = events_sorted(control_catalog(control));
        for (size_t i = 0; i < events.count; i++) {
            const struct event_format *format = events.items[i];
            if (is_for_kernel(span_of(format->system)))
                continue;
            if (span_is(placeholder, "<system>") &&
                (!i || strcmp(format->system, events.items[i - 1]->system) != 0))
                visit(context, format->system);
            else if (span_is(placeholder, "<event>") && span_is(place->system, format->system))
                visit(context, format->name);
        }
    }
}

/* Visits every name that one component of a file's path stands for. */
static void expand(struct control *control, struct span pattern, const struct place *place,
                   name_callback *visit, void *context)
{
    AUTO_FREE char *literal = string_format("%.*s", (int)pattern.length, pattern.start);
    if (strchr(literal, '<'))
        expand_placeholder(control, pattern, place, visit, context);
    else
        visit(context, literal);
}

struct name_search {
    struct span wanted;
    bool found;
};

static void compare_name(void *context, const char *name)
{
    struct name_search *search = context;
    search->found |= span_is(search->wanted, name);
}

static bool match_component(struct control *control, struct span pattern, struct span given, bool may_be_new,
                            struct place *place)
{
    bool is_system = span_is(pattern, "<system>");
    struct name_search search = {given, may_be_new && (is_system || span_is(pattern, "<event>")) &&
                                            is_event_pattern(given, false)};
    if (!search.found)
        expand(control, pattern, place, compare_name, &search);
    size_t fixed = span_find(pattern, '<');
    if (search.found && span_is(span_after(pattern, fixed), "<cpu>"))
        place->cpu = (uint32_t)strtoul(given.start + fixed, NULL, 10);
    else if (search.found && fixed < pattern.length)
        *(is_system ? &place->system : &place->name) = given;
    return search.found;
}

static bool is_top(const struct control *control)
{
    return !control->instance || control->instance->index == TOP_INSTANCE;
}

/* Returns what is left of the file's path after `path`, or NULL if it does not start with that. */
static const char *match_path(struct control *control, const struct control_file *file, const char *path,
                              bool may_be_new, struct place *place)
{
    *place = (struct place){.cpu = ALL_CPUS, .system = span_of(""), .name = span_of("")};
    const char *rest = file->path;
    for (struct span given; (given = take_component(&path)).length;)
        if (!match_component(control, take_component(&rest), given, may_be_new, place))
            return NULL;
    if (file->flags & FILE_IS_MARKERS) {
        place->system = span_of(MARKER_SYSTEM);
        if (place->name.length && !span_is(place->name, MARKER_NAME))
            return NULL;
    }
    return (file->flags & FILE_TOP_ONLY) && !is_top(control) ? NULL : rest;
}

static bool is_instances(const struct control *control, const char *path)
{
    return is_top(control) && span_is(take_component(&path), "instances") && !take_component(&path).length;
}

static void offer_entry(void *context, const char *name, bool is_directory)
{
    (void)is_directory;
    suggestions_offer(context, name);
}

/* Suggests near names for the first component that does not exist. */
static int no_such_file(struct control *control, const char *path, struct error *error)
{
    AUTO_FREE char *directory = string_copy(path);
    const char *missing = path;
    struct place place;
    for (bool exists = false; !exists;) {
        char *slash = strrchr(directory, '/');
        missing = path + (slash ? slash + 1 - directory : 0);
        *(slash ? slash : directory) = '\0';
        for (size_t i = 0; control_file_at(i) && !exists; i++)
            exists = match_path(control, control_file_at(i), directory, false, &place) != NULL;
    }
    AUTO_FREE char *wanted = string_format("%.*s", (int)strcspn(missing, "/"), missing);
    struct suggestions suggestions = {.wanted = wanted};
    control_list(control, directory, offer_entry, &suggestions);
    AUTO_FREE char *phrase = suggestions_phrase(&suggestions);
    return FAIL(error, ENOENT, "unknown control file '%.100s'%s; 'ftrail get%s%.100s' lists them", path,
                phrase, *directory ? " " : "", directory);
}

int control_resolve(struct control *control, const char *path, bool to_write, struct place *place,
                    struct error *error)
{
    for (int may_be_new = 0; may_be_new <= (to_write && control_keeps_unmatched(control)); may_be_new++) {
        for (size_t i = 0; control_file_at(i); i++) {
            const struct control_file *file = control_file_at(i);
            const char *rest = match_path(control, file, path, may_be_new, place);
            if (rest && !(may_be_new && *rest)) {
                place->file = *rest ? NULL : file;
                return 0;
            }
        }
    }
    *place = (struct place){0};
    return is_instances(control, path) ? 0 : no_such_file(control, path, error);
}

struct entry_visitor {
    entry_callback *visit;
    void *context;
    bool is_directory;
};

static void list_name(void *context, const char *name)
{
    const struct entry_visitor *visitor = context;
    visitor->visit(visitor->context, name, visitor->is_directory);
}

void control_list(struct control *control, const char *directory, entry_callback *visit, void *context)
{
    struct span last = span_of("");
    for (size_t i = 0; control_file_at(i); i++) {
        const struct control_file *file = control_file_at(i);
        struct place place;
        const char *rest = match_path(control, file, directory, false, &place);
        struct span next = rest ? take_component(&rest) : span_of("");
        if (next.length && !spans_equal(next, last))
            expand(control, last = next, &place, list_name,
                   &(struct entry_visitor){visit, context, *rest != '\0'});
    }
    if (!directory[strspn(directory, "/")] && is_top(control))
        visit(context, "instances", true);
    AUTO_FREE struct settings *settings = allocate_zeroed(1, sizeof *settings);
    for (unsigned index = 0; index < INSTANCE_LIMIT && control->live && is_instances(control, directory);
         index++)
        if (trail_read_settings(&control->live->trail, index, settings) && trail_name_valid(settings->name))
            visit(context, settings->name, true);
}

int control_read(struct control *control, struct place place, FILE *out, struct error *error)
{
    if (!place.file->read)
        return FAIL(error, EINVAL, "%s cannot be read", place.file->path);
    return place.file->read(&(struct file_request){control, place, error, .out = out});
}

int control_write(struct control *control, struct place place, struct span text, enum write_mode mode,
                  struct error *error)
{
    if (!place.file)
        return FAIL(error, EISDIR, "that is a directory; 'ftrail get' lists the files in one");
    if (!place.file->write)
        return FAIL(error, EINVAL, "%s cannot be written", place.file->path);
    if (!control->live && (place.file->flags & FILE_NEEDS_TRAIL))
        return FAIL(error, EINVAL, "%s can only be written in a live trail, with 'ftrail set'",
                    place.file->path);
    AUTO_FREE char *whole = memcpy(allocate_zeroed(text.length + 1, 1), text.start, text.length);
    if (strlen(whole) != text.length && place.file->write != write_marker)
        return FAIL(error, EINVAL, "%s takes text, and this has a NUL byte in it; is it UTF-16?",
                    place.file->path);
    static const char byte_order_mark[] = "\xef\xbb\xbf";
    const char *start = whole + (span_starts_with(text, byte_order_mark) ? strlen(byte_order_mark) : 0);
    AUTO_FREE char *word = string_copy(start + strspn(start, BLANKS));
    for (size_t length = strlen(word); length && is_blank(word[length - 1]);)
        word[--length] = '\0';
    return place.file->write(
        &(struct file_request){control, place, error, NULL, {whole, text.length}, word, mode});
}
