/* Whole operations on a live trail, by path. Each takes and releases whatever lock it needs. */
#pragma once

#include "control/files/files.h"

#include <stdio.h>

/*
 * Opens the trail, and first creates it if it does not exist. A new one gets the settings of `draft`, or the
 * defaults if that is NULL.
 */
int access_open_or_create(struct live_trail *live, const char *name, struct control *draft, bool *created,
                          struct error *error);

/* Sets up `control` for reading the instance that the path is in, and finds what the path names. */
int access_resolve(struct control *control, struct live_trail *live, const char *path, struct place *place,
                   struct error *error);

/*
 * Prints a file's text, or the names in a directory. With `waits`, a pipe is followed to its end. Without it,
 * a pipe gives only what it has now.
 */
int access_read(struct live_trail *live, const char *path, bool waits, FILE *out, struct error *error);

struct writing {
    const char *path;
    struct span text;
    enum write_mode mode;
    uint32_t writer;                    /* a thread id; 0 for the caller's */
    void (*warn)(const char *sentence); /* may be NULL */
};

/*
 * Writes one file, and adds a refusal to error_log. -EINPROGRESS is not a refusal: see
 * control_commit_strictly(). Writing NAME to "instances" creates an instance, and !NAME removes it.
 */
int access_write(struct live_trail *live, const struct writing *writing, struct error *error);

int access_add_instance(struct live_trail *live, const char *name, struct error *error);
int access_remove_instance(struct live_trail *live, const char *name, struct error *error);
/* Puts every setting back to its default, removes the instances and clears the trace. */
int access_reset(struct live_trail *live, void (*warn)(const char *sentence), struct error *error);
/* Removes the trail, and makes its programs stop tracing and give up its rings. */
int access_remove(const char *name, struct error *error);
