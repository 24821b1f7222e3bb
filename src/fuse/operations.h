/*
 * What the parts of the server share. One thread takes the requests in order, so the "release" of a file,
 * which the kernel sends after close() has returned, is still handled before the user's next request. Only a
 * read that takes long gets a thread of its own, which touches its open_file and never the server.
 */
#pragma once

#define FUSE_USE_VERSION 35

#include "base/name_table.h"
#include "control/access.h"

#include <fuse_lowlevel.h>

struct open_file;

struct server {
    struct live_trail *live;
    struct fuse_session *session;
    time_t started;
    struct name_table paths; /* numbered from the root's inode on; a path is never forgotten */
    ARRAY(struct open_file *) polled;
    const struct open_file *closing; /* see live_note_closing() */
};

static inline struct server *server_of(fuse_req_t request)
{
    return fuse_req_userdata(request);
}

static inline const char *path_of_inode(fuse_req_t request, fuse_ino_t inode)
{
    return server_of(request)->paths.names.items[inode - FUSE_ROOT_ID];
}

/* tree.c */
void tree_init(struct server *server);
void tree_add_operations(struct fuse_lowlevel_ops *operations);

/* open_files.c */
void open_files_add_operations(struct fuse_lowlevel_ops *operations);
/* Wakes those who poll a pipe that has something now. */
void open_files_notify(struct server *server);
