/* Answers the shells' completion scripts, which run: ftrail --complete INDEX WORD... */
#pragma once

#include "cli/cli.h"

#define COMPLETE_FLAG "--complete"

/* Prints the candidates for words[index]. The first word is the command's name; `commands` ends with NULL. */
void complete_word(const struct command *const *commands, char **words, size_t count, size_t index);
