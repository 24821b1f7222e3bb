/* Finds ftrace's text in the web page that systrace writes, among its viewer and its other sections. */
#pragma once

#include "format/import/log.h"

enum page_place {
    PAGE_UNDECIDED, /* only blank lines have come */
    PAGE_NONE,      /* the text is not a page */
    PAGE_OUTSIDE,
    PAGE_SECTION_START,
    PAGE_TRACE,
    PAGE_SCRIPT_STRING, /* until 2015, the trace was a string of JavaScript */
    PAGE_PROCESSES,
    PAGE_THREADS,
    PAGE_OTHER_SECTION,
};

struct listed_thread {
    uint32_t tid;
    uint32_t pid;
    char name[THREAD_NAME_BYTES];
};

/* A zeroed struct is at the start of a text. */
struct systrace_page {
    enum page_place place;
    uint64_t other_sections;
    ARRAY(struct listed_thread) threads;
};

void systrace_page_deinit(struct systrace_page *page);

/*
 * Whether the line is ftrace's text, as every line is if the input is not a page. Removes the page's markup.
 */
bool systrace_page_take(struct systrace_page *page, char *line);
/* Names the threads that the kernel could not, and says what was left out. */
void systrace_page_finish(const struct systrace_page *page, struct log *log);
