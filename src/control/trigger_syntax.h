/* Parses the part of a trigger that follows its function or its event. */
#pragma once

#include "base/error.h"
#include "shm/trigger.h"

/* A call and a span have a duration, so their triggers may also be slower and worst. */
enum trigger_subject {
    TRIGGER_ON_EVENT,
    TRIGGER_ON_SPAN,
    TRIGGER_ON_FUNCTION,
};

struct parsed_trigger {
    struct trigger trigger; /* its action, count and time */
    char target[sizeof((struct trigger_text *)0)->target];
    bool has_count;
};

const char *trigger_action_name(uint32_t action);

/* Parses "ACTION[:SYSTEM:EVENT][:TIME][:COUNT]". A trigger that is being removed may leave out its time. */
int trigger_parse(struct span text, enum trigger_subject subject, bool removes, struct parsed_trigger *parsed,
                  struct error *error);
