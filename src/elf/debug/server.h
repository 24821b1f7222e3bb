/* Gets debug files from the debuginfod servers in DEBUGINFOD_URLS. Without that variable it does nothing. */
#pragma once

#include "base/base.h"
#include "elf/debug/build_id.h"

#include <limits.h>

#define SERVERS_VARIABLE "DEBUGINFOD_URLS"

/* Set the first three members, and zero the rest. */
struct debug_server {
    unsigned timeout_s; /* for a server that is silent or stalls; DEBUGINFOD_TIMEOUT overrides it */
    void (*say)(const char *sentence);
    void (*show_download)(uint64_t bytes, uint64_t total); /* `total` is 0 once it is over */
    bool has_failed; /* from then on, only files that were fetched earlier are found */
};

bool debug_server_is_set(void);
/*
 * Returns whether there is a file, and gives its `path` in libdebuginfod's cache. The caller must still check
 * its build id. `module` is for messages.
 */
bool debug_server_fetch(struct debug_server *server, const struct build_id *id, const char *module,
                        char path[PATH_MAX]);
