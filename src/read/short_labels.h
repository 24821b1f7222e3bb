/* Shortens functions' labels for tables. Filters accept the short forms. The caller frees each text. */
#pragma once

#include "base/name_table.h"

char *label_shorten(const char *label);

/* Gives each of the labels a text, and a longer one to those whose texts would be the same. */
void labels_shorten(const struct name_table *labels, char **texts);
