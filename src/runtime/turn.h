/*
 * A child forked during an update of the modules would inherit the loader's lock held, so updates and forks
 * take turns. The wait is bounded, because the other side may itself be waiting for a lock of this thread's.
 */
#pragma once

#include "base/base.h"

void turn_take(void);
/* Also for the child of a fork. */
void turn_end(void);
/* Whoever has the turn and that lock is waiting for nobody, so others wait for as long as it takes. */
void turn_note_loader_lock(bool is_held);
