/* Notes in the trail which thread sends a signal to its own process, and from where. */
#pragma once

#include "base/base.h"

void sent_signals_note_program(const char *path, uint64_t inode);
/* A longjmp is the way out of a handler that catches an abort. */
void sent_signals_note_jump(void);
