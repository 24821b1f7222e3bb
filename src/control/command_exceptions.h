/*
 * A function command is stored with the glob that it was written with, so that it also applies to libraries
 * that come later. Removing it from some of its functions gives it an *exception*, which is another glob.
 */
#pragma once

#include "base/error.h"
#include "read/symbols.h"

/* Which of the known functions a command and a glob select. */
struct command_overlap {
    bool in_both;
    bool in_command_alone;
};

struct command_overlap command_overlap(const struct settings *settings, const struct symbols *symbols,
                                       unsigned slot, struct span glob);
/* Whether the commands in `slots` leave nothing for a new one with this glob to add. */
bool commands_cover(const struct settings *settings, const struct symbols *symbols, uint64_t slots,
                    struct span glob);

int command_add_exception(struct settings *settings, unsigned slot, struct span glob, struct error *error);
void command_clear_exceptions(struct settings *settings, unsigned slot);
