/* Completes the definition of a probe that stands for a USDT event, from that event's fields. */
#pragma once

#include "control/control.h"

bool is_probe_of_usdt(struct span line);
/*
 * Expands $arg*, and gives a plain $argN the type of that argument. If no known file has the event, the line
 * stays as it is. The caller frees `resolved`.
 */
int usdt_probe_resolve(struct control *control, struct span line, char **resolved, struct error *error);
