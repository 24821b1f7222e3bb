/*
 * Finds the debug file of a build, given only its build id and the path that its module once had. The file
 * may be for any CPU. debug_file.h does the like for a module that is at hand, within the runtime's limits.
 */
#pragma once

#include "base/error.h"
#include "base/memory.h"
#include "elf/debug/server.h"

enum debug_content {
    DEBUG_SYMBOLS, /* a full symbol table */
    DEBUG_LINES,
    DEBUG_SHARED, /* what dwz has moved out of several debug files */
};

struct listed_file {
    struct build_id id;
    char *path;
};

/* Fill in `server`, and zero the rest. */
struct debug_search {
    struct debug_server server;
    ARRAY(char *) folders;
    bool has_listed;
    ARRAY(struct listed_file) listed; /* the ELF files in those folders */
};

/* The folder is searched before the usual places, with all that is below it. It may also be one file. */
int debug_search_add_folder(struct debug_search *search, const char *path, struct error *error);
void debug_search_deinit(struct debug_search *search);

struct debug_request {
    struct build_id id;
    enum debug_content content;
    const char *path;   /* of the module */
    const char *module; /* its name, for messages */
};

struct debug_result {
    char *path;        /* the file that was opened, or NULL */
    char *other_build; /* a file that was passed over because it has another build id, or NULL */
    bool has_build;    /* some file has the build id, even if it lacks the content */
};

/* Returns a descriptor of a file that has this very build id and the content, or -ENOENT. */
int debug_search_open(struct debug_search *search, const struct debug_request *request,
                      struct debug_result *result);
void debug_result_deinit(struct debug_result *result);
