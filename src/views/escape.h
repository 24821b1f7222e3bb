/* Users' text, kept as text in each format. Each returns the new end, and needs room for six times the
 * length. */
#pragma once

#include "base/span.h"

/* RFC 4180. A spreadsheet would run a name that starts like a formula, so an apostrophe goes first. */
char *put_csv_text(char *at, const char *text);
/* With its quotes. A byte that is not UTF-8 becomes the text "\xNN". */
char *put_json_text(char *at, struct span text);
/* For text that is safe to print already. */
char *put_xml_text(char *at, struct span text);
