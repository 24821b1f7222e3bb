/* Colour and the pager, which are used only on a terminal. */
#pragma once

#include "cli/progress.h"
#include "views/output.h"

#include <sys/types.h>

bool is_capable_terminal(int fd);

/* A reader's standard output. It keeps the line of progress out of the text. */
struct screen {
    struct output *output;
    bool wants_pager; /* it starts with the first text, so that progress and Ctrl-C work until then */
    pid_t pager;      /* 0 if there is none */
};

/* `screen` must stay where it is until it is closed. */
void screen_open(struct screen *screen, bool may_page);
/* Waits for the pager. Returns the exit status, having said why if the output failed. */
int screen_close(struct screen *screen);
/* The same, but it returns what output_destroy() does, and says nothing. */
int screen_finish(struct screen *screen);
