/* Colour, the pager and the line of progress, which are used only on a terminal. */
#pragma once

#include "views/output.h"

#include <sys/types.h>

struct screen {
    struct output *output;
    pid_t pager; /* 0 if there is none */
};

void screen_open(struct screen *screen, bool may_page);
/* Waits for the pager. Returns the exit status, having said why if the output failed. */
int screen_close(struct screen *screen);

/* Rewrites one line on standard error, once the work has taken a while. */
void progress_show(const char *format, ...) PRINTF_LIKE(1, 2);
void progress_clear(void);
/* A progress_callback. */
void progress_of_reading(uint64_t done, uint64_t total);
