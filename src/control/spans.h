/* Defines, lists and removes spans. The file `spans` and the flag --span use this. */
#pragma once

#include "control/probes.h"

#include <stdio.h>

/* Defines the span of one line, and probes for those of its ends that are functions. `event` receives
 * "span:NAME". */
int spans_define(struct control *control, struct span line, char event[PROBE_EVENT_BYTES],
                 struct error *error);
/* An empty name stands for all. If the event of one of them is in use, the result is -EBUSY. */
int spans_remove(struct control *control, struct span name, struct error *error);
bool spans_include(const struct settings *top, struct span name);

/* Prints a line for each span, with a comment that counts its open starts and its misses. */
void spans_print(const struct control *control, FILE *out);

/*
 * Adds the formats that the control knows of the spans' ends to the trail's catalog. A process then finds
 * both sides of a span when it meets the first.
 */
void spans_publish_ends(struct control *control, struct trail *trail);
