/*
 * Opens any number of files and directories as one trace.
 *
 *     files --by their identity--> recordings --by the wall clock--> trace
 *                   join.c                          merge.c
 */
#pragma once

#include "read/trace.h"

struct path_list {
    char *const *items;
    size_t count;
};

struct input_list {
    ARRAY(char *) paths;
};

/*
 * Lists the files that one or more paths name, each once. A directory stands for its *.trail,
 * and must have some. Call input_list_deinit() even if it fails.
 */
int input_list_init(struct input_list *list, struct path_list paths, struct error *error);
void input_list_deinit(struct input_list *list);

/* Each of those files is as for input_open(). Their order makes no difference. */
int inputs_open(struct trace *trace, struct path_list paths, struct error *error);
