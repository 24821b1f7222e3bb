/* What follows the subject of a trigger. */
#pragma once

#include "base/error.h"
#include "shm/trigger.h"

struct trigger_spelling {
    struct trigger trigger; /* its action, count and time */
    char target[sizeof((struct trigger_text *)0)->target];
    bool has_count;
};

const char *trigger_action_name(uint32_t action);

/* "ACTION[:SYSTEM:EVENT][:TIME][:COUNT]". What is removed needs no time. */
int trigger_parse(struct span text, bool on_function, bool removes, struct trigger_spelling *spelling,
                  struct error *error);
