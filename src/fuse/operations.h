/*
 * What the parts of the server share. One thread takes the requests in order, so the late "release" of a file
 * still comes before whatever its user does next. Only a read that takes long gets a thread of its own.
 */
#pragma once

#define FUSE_USE_VERSION 35

#include "control/access.h"

#include <fuse_lowlevel.h>

struct open_file;

struct server {
    struct live_trail *live;
    struct fuse_session *session;
    time_t started;
    ARRAY(char *) paths;  /* by inode number; they are never forgotten */
    struct id_map inodes; /* from a path's hash, probed upwards */
    ARRAY(struct open_file *) polled;
    const struct open_file *closing; /* see live_note_closing() */
};

static inline struct server *server_of(fuse_req_t request)
{
    return fuse_req_userdata(request);
}

/* tree.c */
void tree_init(struct server *server);
void tree_deinit(struct server *server);
void tree_add_operations(struct fuse_lowlevel_ops *operations);

/* open_files.c */
void open_files_add_operations(struct fuse_lowlevel_ops *operations);
/* Wakes those who poll a pipe that has something now. */
void open_files_notify(struct server *server);
