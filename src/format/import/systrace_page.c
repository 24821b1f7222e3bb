#include "format/import/systrace_page.h"

#include "base/text.h"
#include "format/import/text_parser.h"

#include <inttypes.h>
#include <stdio.h>
#include <string.h>
#include <strings.h>

void systrace_page_deinit(struct systrace_page *page)
{
    free(page->threads.items);
}

static bool starts_with_tag(const char *text, const char *tag)
{
    return strncasecmp(text, tag, strlen(tag)) == 0;
}

static bool cut_suffix(char *line, const char *suffix)
{
    size_t kept = excess_over(strlen(line), strlen(suffix));
    if (strcmp(line + kept, suffix) != 0)
        return false;
    while (kept && is_blank(line[kept - 1]))
        kept--;
    line[kept] = '\0';
    return true;
}

/* Finds the start of a section. The page's scripts have these words too, but never at the start of a line. */
static enum page_place place_after(const char *text)
{
    if (starts_with_tag(text, "<script class=\"trace-data\""))
        return PAGE_SECTION_START;
    if (starts_with_tag(text, "<pre>"))
        return PAGE_TRACE;
    return take_word(&text, "var linuxPerfData = \"") ? PAGE_SCRIPT_STRING : PAGE_OUTSIDE;
}

static enum page_place section_of(struct systrace_page *page, const char *text)
{
    if (take_word(&text, "PROCESS DUMP"))
        return PAGE_PROCESSES;
    if (!take_word(&text, "CGROUP DUMP") && !take_word(&text, "{") && !take_word(&text, "[{"))
        return PAGE_TRACE;
    page->other_sections++;
    return PAGE_OTHER_SECTION;
}

/* "USER PID TID NAME" */
static void take_thread(struct systrace_page *page, const char *text)
{
    uint64_t pid;
    uint64_t tid;
    text += strcspn(text, BLANKS);
    if (!take_integer(&text, &pid) || !take_integer(&text, &tid) || !tid || (pid | tid) >= INT32_MAX ||
        page->threads.count == LOG_MAX_ITEMS)
        return;
    struct listed_thread thread = {(uint32_t)tid, (uint32_t)pid, ""};
    snprintf(thread.name, sizeof thread.name, "%s", past_blanks(text));
    ARRAY_PUSH(page->threads, thread);
}

bool systrace_page_take(struct systrace_page *page, char *line)
{
    const char *text = past_blanks(line);
    if (page->place == PAGE_UNDECIDED && *text)
        page->place = starts_with_tag(text, "<!DOCTYPE html") || starts_with_tag(text, "<html") ? PAGE_OUTSIDE
                                                                                                : PAGE_NONE;
    if (page->place <= PAGE_NONE)
        return true;
    if (page->place == PAGE_OUTSIDE) {
        page->place = place_after(text);
        if (page->place == PAGE_TRACE)
            memset(line, ' ', (size_t)(text - line) + strlen("<pre>"));
        else
            return false;
    }
    bool ends = cut_suffix(line, "</script>") || cut_suffix(line, "</pre>");
    text = past_blanks(line);
    if (page->place == PAGE_SECTION_START && *text)
        page->place = section_of(page, text);
    if (page->place == PAGE_THREADS)
        take_thread(page, text);
    if (page->place == PAGE_PROCESSES && take_word(&text, "USER") && take_word(&text, "PID") &&
        take_word(&text, "TID"))
        page->place = PAGE_THREADS;
    if (page->place == PAGE_SCRIPT_STRING && !cut_suffix(line, "\\n\\"))
        ends |= cut_suffix(line, "\\n\";") || cut_suffix(line, "\";");
    bool is_trace = page->place == PAGE_TRACE || page->place == PAGE_SCRIPT_STRING;
    if (ends)
        page->place = PAGE_OUTSIDE;
    return is_trace;
}

void systrace_page_finish(const struct systrace_page *page, struct log *log)
{
    struct id_map places = {0};
    for (uint32_t i = 0; i < page->threads.count; i++)
        if (!id_map_find(&places, page->threads.items[i].tid))
            id_map_add(&places, page->threads.items[i].tid, i);
    for (size_t i = 0; i < log->threads.count; i++) {
        struct log_thread *thread = &log->threads.items[i];
        const struct id_map_cell *place = id_map_find(&places, thread->tid);
        if (!place)
            continue;
        const struct listed_thread *listed = &page->threads.items[place->value];
        thread->pid = thread->pid ? thread->pid : listed->pid;
        if (strcmp(thread->name, "<...>") == 0 && thread->pid == listed->pid)
            strncpy(thread->name, listed->name, sizeof thread->name);
    }
    id_map_deinit(&places);
    log_remark_count(log, page->other_sections,
                     "sections of the page that were left out, since they are not ftrace's text");
}
