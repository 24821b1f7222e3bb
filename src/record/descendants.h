/*
 * Finds what is left of a command after it has ended. Its orphans go to whoever would adopt them untraced, so
 * they are known by what they inherited: the trail's name in their environment, or its mapping.
 */
#pragma once

#include "shm/live.h"

enum presence {
    PRESENCE_NONE,
    PRESENCE_POSSIBLE, /* a process that started after this one could not be examined */
    PRESENCE_CERTAIN,
};

/* Whether any descendant is still alive. */
enum presence descendants_find(const struct live_trail *live);

bool descendants_include(const struct live_trail *live, pid_t pid);
