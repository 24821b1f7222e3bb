/* The files of the runs on one side of a comparison. A zeroed struct is empty. */
#pragma once

#include "base/memory.h"
#include "cli/cli.h"

struct run_list {
    ARRAY(char *) paths;
};

/* Adds a file, each .trail file of a directory, or what a glob matches. A directory that has none is a usage
 * error. */
void run_list_add(struct run_list *list, const struct command *command, const char *argument);
void run_list_deinit(struct run_list *list);

/* Returns a path whose file is also another run of either list, or NULL. */
const char *run_lists_find_repeat(const struct run_list *old, const struct run_list *new);
