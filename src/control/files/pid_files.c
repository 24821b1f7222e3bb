/* The files that list the threads to trace, or to leave out. */
#include "base/parse.h"
#include "base/text.h"
#include "control/files/handlers.h"

#include <errno.h>
#include <string.h>

static int compare_tids(const void *a, const void *b)
{
    return (*(const uint32_t *)a > *(const uint32_t *)b) - (*(const uint32_t *)a < *(const uint32_t *)b);
}

int read_pids(const struct file_request *request)
{
    enum pid_list_use use = request->place.file->variant;
    const struct pid_list *list = &request->control->settings->pids[use];
    struct pid_lists lists = live_instance_pid_lists(request->control->instance);
    if (!list->count && (use == PIDS_FOR_FUNCTIONS || use == PIDS_NOT_FOR_FUNCTIONS))
        fputs("no pid\n", request->out);
    AUTO_FREE uint32_t *tids = allocate_zeroed(PID_LIST_LIMIT + DESCENDANT_LIMIT, sizeof *tids);
    memcpy(tids, list->tids, list->count * sizeof *tids);
    size_t count = list->count + pid_lists_descendants(lists, use, tids + list->count);
    qsort(tids, count, sizeof *tids, compare_tids);
    for (size_t i = 0; i < count; i++)
        if (!i || tids[i] != tids[i - 1])
            print_number(request, tids[i]);
    return 0;
}

int write_pids(const struct file_request *request)
{
    struct pid_list *stored = &request->control->settings->pids[request->place.file->variant];
    struct pid_list list = request->mode == WRITE_APPEND ? *stored : (struct pid_list){0};
    AUTO_FREE char *words = string_copy(request->word);
    char *rest = words;
    for (const char *word; (word = strsep(&rest, BLANKS));) {
        uint64_t tid;
        if (!*word)
            continue;
        if (!parse_u64(word, &tid) || tid > INT32_MAX)
            return refuse_text(request, "thread ids");
        size_t at = 0;
        while (at < list.count && list.tids[at] < tid)
            at++;
        if (at < list.count && list.tids[at] == tid)
            continue;
        if (list.count == PID_LIST_LIMIT)
            return FAIL(request->error, ENOSPC, "%s holds %d ids at most", request->place.file->path,
                        PID_LIST_LIMIT);
        memmove(&list.tids[at + 1], &list.tids[at], (list.count++ - at) * sizeof *list.tids);
        list.tids[at] = (uint32_t)tid;
    }
    *stored = list;
    return 0;
}
