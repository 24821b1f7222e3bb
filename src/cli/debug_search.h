/* Where the commands that read a trail look for debug files. */
#pragma once

#include "cli/cli.h"
#include "read/debug_files.h"

#define DEBUG_DIR_HELP "  --debug-dir DIR      look for debug files there too, by their build ids\n"

/* Takes the value of --debug-dir, or exits with a usage error. */
void take_debug_dir(const struct command *command, const char *path);
/* Has the trace's names and lines looked up there, and in the usual places. A server gets `timeout_s`. */
void use_debug_files(struct symbols *symbols, unsigned timeout_s);
