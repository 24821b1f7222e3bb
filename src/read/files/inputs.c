#include "read/files/inputs.h"

#include "base/io.h"
#include "read/files/combined.h"
#include "read/files/join.h"
#include "read/files/merge.h"
#include "read/files/save.h"
#include "read/input.h"
#include "read/trail_file.h"

#include <dirent.h>
#include <string.h>
#include <sys/resource.h>
#include <sys/stat.h>

#define TRAIL_SUFFIX ".trail"
/* For the output, a pager, debug files and the like. */
#define SPARE_DESCRIPTORS 16

/* The length of a trail's name without any suffix of a compressor; 0 if it is not that of a trail. */
static size_t plain_length(const char *name)
{
    static const char *const suffixes[] = {TRAIL_SUFFIX, TRAIL_SUFFIX ".gz", TRAIL_SUFFIX ".xz",
                                           TRAIL_SUFFIX ".zst"};
    for (size_t i = 0; i < COUNT_OF(suffixes); i++) {
        size_t stem = excess_over(strlen(name), strlen(suffixes[i]));
        if (stem && strcmp(name + stem, suffixes[i]) == 0)
            return stem + strlen(TRAIL_SUFFIX);
    }
    return 0;
}

static int is_trail(const struct dirent *entry)
{
    return entry->d_name[0] != '.' && plain_length(entry->d_name);
}

static int compare_entries(const struct dirent **a, const struct dirent **b)
{
    return strcmp((*a)->d_name, (*b)->d_name);
}

/* Whether both are one trail, compressed or not. A compressor may keep the original. */
static bool are_copies(const char *path, const char *other)
{
    return spans_equal((struct span){path, plain_length(path)}, (struct span){other, plain_length(other)});
}

/* An empty file is one that a recorder has only just made. */
static int add_directory(struct input_list *list, const char *directory, struct error *error)
{
    AUTO_FREE struct dirent **entries = NULL;
    int count = scandir(directory, &entries, is_trail, compare_entries);
    if (count < 0)
        return FAIL(error, errno, "cannot read the directory %s: %s", directory, strerror(errno));
    size_t before = list->paths.count;
    for (int i = 0; i < count; i++) {
        char *path = string_format("%s%s%s", directory, directory[strlen(directory) - 1] == '/' ? "" : "/",
                                   entries[i]->d_name);
        struct stat status;
        bool is_copy =
            list->paths.count > before && are_copies(path, list->paths.items[list->paths.count - 1]);
        if (!is_copy && (stat(path, &status) < 0 || (S_ISREG(status.st_mode) && status.st_size)))
            ARRAY_PUSH(list->paths, path);
        else
            free(path);
        free(entries[i]);
    }
    if (list->paths.count == before)
        return FAIL(error, ENOENT, "the directory %s has no *" TRAIL_SUFFIX " file; name the files to read",
                    directory);
    return 0;
}

static int add_path(struct input_list *list, const char *path, struct error *error)
{
    struct stat status;
    if (strcmp(path, "-") != 0 && stat(path, &status) == 0 && S_ISDIR(status.st_mode))
        return add_directory(list, path, error);
    ARRAY_PUSH(list->paths, string_copy(path));
    return 0;
}

void input_list_deinit(struct input_list *list)
{
    for (size_t i = 0; i < list->paths.count; i++)
        free(list->paths.items[i]);
    free(list->paths.items);
}

static int compare_paths(const void *a, const void *b)
{
    return strcmp(*(char *const *)a, *(char *const *)b);
}

static void sort_and_drop_repeats(struct input_list *list)
{
    char **paths = list->paths.items;
    if (list->paths.count < 2)
        return;
    qsort(paths, list->paths.count, sizeof *paths, compare_paths);
    size_t kept = 1;
    for (size_t i = 1; i < list->paths.count; i++) {
        if (strcmp(paths[i], paths[kept - 1]) == 0)
            free(paths[i]);
        else
            paths[kept++] = paths[i];
    }
    list->paths.count = kept;
}

int input_list_init(struct input_list *list, struct path_list paths, struct error *error)
{
    *list = (struct input_list){0};
    for (size_t i = 0; i < paths.count; i++) {
        int result = add_path(list, paths.items[i], error);
        if (result < 0)
            return result;
    }
    sort_and_drop_repeats(list);
    return 0;
}

/* Every file stays open, so that it can still be read if it is renamed or removed meanwhile. */
static int make_room_for_descriptors(size_t files, struct error *error)
{
    struct rlimit limit;
    if (getrlimit(RLIMIT_NOFILE, &limit) < 0)
        return 0;
    if (limit.rlim_max < files + SPARE_DESCRIPTORS)
        return FAIL(
            error, EMFILE,
            "cannot read %zu files at once, since at most %ju can be open; raise that limit (ulimit -n), or "
            "first merge some with 'ftrail export -F trail'",
            files, (uintmax_t)limit.rlim_max);
    limit.rlim_cur = limit.rlim_max - limit.rlim_cur > files ? limit.rlim_cur + files : limit.rlim_max;
    setrlimit(RLIMIT_NOFILE, &limit);
    return 0;
}

/* A copy of a live trail, which is no larger than its rings, is cut down to the records that it shows. */
static int drop_hidden_records(struct trace *trace, struct error *error)
{
    AUTO_FREE char *name = string_copy(trace->name);
    AUTO_CLOSE int fd = open_scratch_file();
    int result = fd < 0 ? fd : trace_save(trace, ALL_TIME, NULL, fd, NULL);
    trace_close(trace);
    if (result < 0)
        return FAIL(error, -result, "cannot copy %s: %s; set TMPDIR to a directory with room", name,
                    strerror(-result));
    return trace_open_fd(trace, dup(fd), name, error);
}

static int open_part(const char *path, struct entry_pool *pool, struct trace **opened, struct error *error)
{
    struct trace *part = allocate_zeroed(1, sizeof *part);
    int result = input_open(part, path, error);
    if (result == 0 && part->shown_from.count)
        result = drop_hidden_records(part, error);
    if (result < 0) {
        free(part);
        return result;
    }
    trace_recording_id(part);
    entry_pool_absorb(pool, part);
    *opened = part;
    return 0;
}

/* The files of a recording come together, and in the order of their records. */
static int compare_parts(const void *a, const void *b)
{
    const struct trace *parts[] = {*(struct trace *const *)a, *(struct trace *const *)b};
    if (parts[0]->identity.recording != parts[1]->identity.recording)
        return parts[0]->identity.recording < parts[1]->identity.recording ? -1 : 1;
    uint64_t ends[2] = {0};
    for (size_t i = 0; i < 2; i++)
        for (uint32_t stream = 0; stream < max_u64(parts[i]->streams.count, parts[i]->extents.count);
             stream++)
            ends[i] += trace_extent(parts[i], stream).end;
    return ends[0] != ends[1] ? (ends[0] > ends[1]) - (ends[0] < ends[1])
                              : strcmp(parts[0]->name, parts[1]->name);
}

/* Replaces the files of each recording with one trace. Returns how many there are then. */
static size_t join_recordings(struct trace **parts, size_t count)
{
    qsort(parts, count, sizeof(struct trace *), compare_parts);
    size_t recordings = 0;
    for (size_t first = 0, end = 0; first < count; first = end) {
        while (end < count && parts[end]->identity.recording == parts[first]->identity.recording)
            end++;
        struct trace *recording = end - first > 1 ? allocate_zeroed(1, sizeof *recording) : parts[first];
        if (end - first > 1)
            trace_open_joined(recording, parts + first, end - first);
        parts[recordings++] = recording;
    }
    return recordings;
}

static int combine(struct trace *trace, struct trace **parts, size_t count, struct error *error)
{
    count = join_recordings(parts, count);
    if (count > 1)
        return trace_open_merged(trace, parts, count, error);
    *trace = *parts[0];
    free(parts[0]);
    catalog_install(trace);
    return 0;
}

static int open_several(struct trace *trace, const struct input_list *list, struct error *error)
{
    int result = make_room_for_descriptors(list->paths.count, error);
    AUTO_FREE struct trace **parts = allocate_zeroed(list->paths.count, sizeof(struct trace *));
    struct entry_pool pool = {0};
    size_t count = 0;
    while (result == 0 && count < list->paths.count &&
           (result = open_part(list->paths.items[count], &pool, &parts[count], error)) == 0)
        count++;
    for (size_t i = 0; result < 0 && i < count; i++) {
        trace_close(parts[i]);
        free(parts[i]);
    }
    if (result == 0)
        result = combine(trace, parts, count, error);
    entry_pool_deinit(&pool);
    if (result == 0 && combined_of(trace)->seeks_slowly)
        combined_of(trace)->operations.describe_piece = NULL;
    return result;
}

int inputs_open(struct trace *trace, struct path_list paths, struct error *error)
{
    struct input_list list;
    int result = input_list_init(&list, paths, error);
    if (result == 0 && list.paths.count == 1) {
        result = input_open(trace, list.paths.items[0], error);
    } else if (result == 0 && (result = open_several(trace, &list, error)) == 0) {
        free(trace->name);
        trace->name = paths.count > 1 ? string_format("the trace of %zu files", list.paths.count)
                                      : string_copy(paths.items[0]);
    }
    input_list_deinit(&list);
    return result;
}
