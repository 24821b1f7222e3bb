/* Notices new hits in the tables of one `hist` file, for poll(). It gives the answers that the kernel gives.
 */
#pragma once

#include "control/files/files.h"

struct hist_watch;

/* The trail must outlive the watch. */
struct hist_watch *hist_watch_create(struct control *control, struct place place);
void hist_watch_destroy(struct hist_watch *watch);

/* Call it just before the file's text is made. */
void hist_watch_note_read(struct hist_watch *watch);
/* POLLIN if there have been hits since the last read, and POLLPRI if since the last poll, read or open. */
unsigned hist_watch_poll(struct hist_watch *watch);
/* Whether another poll would have a new answer. */
bool hist_watch_has_news(struct hist_watch *watch);
