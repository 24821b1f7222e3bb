/* The value of --min-share. */
#pragma once

#include "analysis/tree_profile.h"
#include "cli/cli.h"

/* Returns the percentage in parts of WHOLE_SHARE. A bad one is a usage error. */
uint64_t min_share_of(const struct command *command, const char *text);
