/*
 * Learns from /proc what the wrappers would have seen if they had always been there: the program's eventfds,
 * signalfds and epoll sets. It goes by path, since the control thread may have descriptors of its own.
 */
#include "base/pages.h"
#include "base/proc/file.h"
#include "base/span.h"
#include "base/system_call.h"
#include "runtime/core/confinement.h"
#include "runtime/core/runtime.h"
#include "runtime/waits/descriptors.h"

#include <fcntl.h>
#include <sys/epoll.h>

/* Finds `label` in a line of fdinfo, and reads the number after it. */
static bool find_number(const char *line, const char *label, unsigned base, uint64_t *number)
{
    struct span rest = span_of(line);
    while (rest.length && !span_starts_with(rest, label))
        rest = span_after(rest, 1);
    if (!rest.length)
        return false;
    const char *text = rest.start + span_of(label).length;
    while (is_blank(*text))
        text++;
    *number = proc_take_number(&text, base);
    return true;
}

struct descriptor_scan {
    int descriptors; /* the directory fd/ */
    int details;     /* the directory fdinfo/ */
};

static void read_details(const struct descriptor_scan *scan, const char *name, const struct statx *status)
{
    const char *digits = name;
    int fd = (int)proc_take_number(&digits, 10);
    int details = (int)SYSTEM_CALL(SYS_openat, scan->details, (long)name, O_RDONLY | O_CLOEXEC);
    struct proc_file file = PROC_FILE(details, 4096);
    char line[128];
    uint64_t number;
    uint64_t events;
    uint64_t data;
    while (proc_next_text(&file, '\n', sizeof line, line)) {
        if (S_ISFIFO(status->stx_mode) && find_number(line, "flags:", 8, &number))
            descriptor_offer(fd, descriptor_from_status(status, (long)number));
        else if (find_number(line, "eventfd-id:", 10, &number))
            descriptor_offer(fd, descriptor_of_eventfd((uint32_t)number, true));
        else if (find_number(line, "sigmask:", 16, &number))
            descriptor_offer(fd, descriptor_of_signalfd(number));
        else if (find_number(line, "tfd:", 10, &number) && find_number(line, "events:", 16, &events) &&
                 find_number(line, "data:", 16, &data) && (events & EPOLLIN))
            epoll_entries_add(fd, (int)number, data);
    }
    if (details >= 0)
        SYSTEM_CALL(SYS_close, details);
}

/* An epoll set needs its members to be known, so the sets are read once more in a second pass. */
static bool scan_once(const struct descriptor_scan *scan, bool is_second)
{
    bool has_anonymous = false;
    SYSTEM_CALL(SYS_lseek, scan->descriptors, 0, SEEK_SET);
    struct proc_file directory = PROC_FILE(scan->descriptors, 4096);
    for (const char *name; (name = proc_next_name(&directory));) {
        struct statx status = {0};
        if (descriptor_read_status(scan->descriptors, name, &status) < 0)
            continue;
        bool is_anonymous = !(status.stx_mode & S_IFMT);
        const char *digits = name;
        if (is_anonymous || (!is_second && S_ISFIFO(status.stx_mode)))
            read_details(scan, name, &status);
        else if (!is_second && S_ISSOCK(status.stx_mode))
            descriptor_offer((int)proc_take_number(&digits, 10), descriptor_from_status(&status, O_RDWR));
        has_anonymous |= is_anonymous;
    }
    return has_anonymous;
}

static int open_directory(const char *path)
{
    return (int)SYSTEM_CALL(SYS_openat, AT_FDCWD, (long)path, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
}

void descriptors_follow_settings(void)
{
    uint32_t join = runtime.interposed & INTERPOSE_WAITS ? runtime.join_count : 0;
    bool is_new = join && join != waits_state.followed_join;
    waits_state.followed_join = join;
    if (!is_new)
        return;
    descriptors_forget_all();
    if (LOAD(runtime.confined))
        return;
    if (!waits_state.descriptors)
        STORE_RELEASE(waits_state.descriptors,
                      pages_create(DESCRIPTOR_LIMIT * sizeof(union known_descriptor)));
    struct descriptor_scan scan = {open_directory("/proc/self/fd"), open_directory("/proc/self/fdinfo")};
    if (scan.descriptors >= 0 && scan.details >= 0 && scan_once(&scan, false))
        scan_once(&scan, true);
    if (scan.descriptors >= 0)
        SYSTEM_CALL(SYS_close, scan.descriptors);
    if (scan.details >= 0)
        SYSTEM_CALL(SYS_close, scan.details);
}
