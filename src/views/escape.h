/* Escapes untrusted text for each output format. Each function returns the new end, and needs room for six
 * times the text's length. */
#pragma once

#include "base/span.h"

/* Quotes as RFC 4180 does. Text that starts like a formula, and is not just a number, gets an
 * apostrophe before it, so that a spreadsheet does not run it. */
char *put_csv_text(char *at, const char *text);
/* Writes the quotes too. A byte that is not UTF-8 becomes the text "\xNN". */
char *put_json_text(char *at, struct span text);
/* For text that is safe to print already. */
char *put_xml_text(char *at, struct span text);
