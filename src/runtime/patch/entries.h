/* Applies the settings to the entries that the branch analysis has chosen. */
#pragma once

#include "runtime/patch/area.h"

/*
 * An instruction that can fault is relocated only for a user who has asked for that very function, and whose
 * request cannot be met without it. So this moves a late entry to the function's start if a probe or kmem
 * needs the arguments as they were. And it takes the site from a function with OBSTACLE_MAY_FAULT, unless the
 * settings name that.
 */
void entries_settle(struct function_list *functions, const struct patch_target *target, bool has_had_hops);
