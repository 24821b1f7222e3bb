/* Parses the fields, variables and expressions within a hist trigger. */
#pragma once

#include "event/hist/definition.h"

struct hist_parser {
    struct hist_definition *definition;
    struct hist_failure *failure;
};

struct span hist_trim(struct span text);
/*
 * Takes the text before the next `separator` that is outside of all parentheses, without blanks at its ends.
 * After the last item, `rest->start` is NULL.
 */
struct span hist_take_item(struct span *rest, char separator);
bool hist_is_name(struct span text);
/* A decimal number, or a hexadecimal one after 0x. */
bool hist_parse_number(struct span text, uint64_t *number);

/*
 * Both add terms to the definition, and return the index of the last, or -EINVAL. An atom is a number, or
 * [SYSTEM.EVENT.][$]NAME[.MODIFIER], and is one term. Every $NAME becomes a TERM_REFERENCE for now.
 */
int hist_parse_atom(const struct hist_parser *parser, struct span text);
int hist_parse_expression(const struct hist_parser *parser, struct span text);
