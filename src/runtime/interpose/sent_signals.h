/* Notes in the trail which thread sends a signal to its own process, and from where. */
#pragma once

#include "base/base.h"

void sent_signals_note_program(const char *path, uint64_t inode);
/* Call at a longjmp() or a setcontext(). If the thread has raised SIGABRT, the jump shows that a handler has
 * caught that. */
void sent_signals_note_jump(void);
