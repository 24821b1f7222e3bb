/* Serves a live trail's control files over FUSE. */
#pragma once

#include "control/control.h"

struct server;

/* Mounts the files on `directory`. With `as_tracefs`, the mount's source and subtype have that name. Requests
 * wait for server_run(). */
int server_create(struct live_trail *live, const char *directory, bool as_tracefs, struct server **server,
                  struct error *error);
/* Serves until the mount or the trail is gone, or until `wake_fd` is readable. Returns whether `wake_fd` was
 * the reason.
 */
bool server_run(struct server *server, int wake_fd);
/* Unmounts. */
void server_destroy(struct server *server);
