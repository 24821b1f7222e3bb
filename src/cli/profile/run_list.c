#include "cli/profile/run_list.h"

#include <dirent.h>
#include <errno.h>
#include <fnmatch.h>
#include <glob.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

static int is_trail(const struct dirent *entry)
{
    return fnmatch("*.trail", entry->d_name, FNM_PERIOD) == 0;
}

static void add_path(struct run_list *list, const struct command *command, const char *path)
{
    struct stat status;
    if (strcmp(path, "-") == 0 || stat(path, &status) < 0 || !S_ISDIR(status.st_mode)) {
        ARRAY_PUSH(list->paths, string_copy(path));
        return;
    }
    struct dirent **entries;
    int count = scandir(path, &entries, is_trail, versionsort);
    if (count < 0)
        usage_error(command, "cannot list the runs in %s: %s", path, strerror(errno));
    if (!count)
        usage_error(command, "the directory %s has no .trail files to compare", path);
    const char *slash = path[strlen(path) - 1] == '/' ? "" : "/";
    for (int i = 0; i < count; i++) {
        ARRAY_PUSH(list->paths, string_format("%s%s%s", path, slash, entries[i]->d_name));
        free(entries[i]);
    }
    free(entries);
}

void run_list_add(struct run_list *list, const struct command *command, const char *argument)
{
    glob_t matches = {0};
    if (access(argument, F_OK) == 0 || glob(argument, 0, NULL, &matches) != 0)
        add_path(list, command, argument);
    for (size_t i = 0; i < matches.gl_pathc; i++)
        add_path(list, command, matches.gl_pathv[i]);
    globfree(&matches);
}

void run_list_deinit(struct run_list *list)
{
    for (size_t i = 0; i < list->paths.count; i++)
        free(list->paths.items[i]);
    free(list->paths.items);
}

const char *run_lists_find_repeat(const struct run_list *old, const struct run_list *new)
{
    size_t count = old->paths.count + new->paths.count;
    AUTO_FREE struct stat *files = allocate_zeroed(count, sizeof *files);
    for (size_t i = 0; i < count; i++) {
        const char *path =
            i < old->paths.count ? old->paths.items[i] : new->paths.items[i - old->paths.count];
        if ((strcmp(path, "-") == 0 ? fstat(STDIN_FILENO, &files[i]) : stat(path, &files[i])) < 0)
            continue;
        for (size_t other = 0; other < i; other++)
            if (files[other].st_ino == files[i].st_ino && files[other].st_dev == files[i].st_dev)
                return path;
    }
    return NULL;
}
