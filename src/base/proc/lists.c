#include "base/proc/lists.h"

#include <errno.h>
#include <fcntl.h>
#include <stdarg.h>
#include <string.h>

int proc_open(const char *format, ...)
{
    char path[128] = "/proc/";
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(path + strlen(path), sizeof path - strlen(path), format, arguments);
    va_end(arguments);
    int fd = open(path, O_RDONLY | O_CLOEXEC);
    return fd < 0 ? -errno : fd;
}

bool proc_next_id(struct proc_file *directory, int *id)
{
    const char *name = proc_next_name(directory);
    if (!name)
        return false;
    *id = (int)proc_take_number(&name, 10);
    return true;
}

bool proc_next_child(struct proc_file *children, pid_t *child)
{
    char word[16];
    if (!proc_next_text(children, ' ', sizeof word, word))
        return false;
    *child = (pid_t)proc_take_number(&(const char *){word}, 10);
    return true;
}

int proc_has_children(pid_t pid, pid_t tid)
{
    AUTO_PROC_CLOSE struct proc_file children = PROC_FILE(proc_open("%d/task/%d/children", pid, tid), 16);
    return children.fd < 0 ? children.fd : proc_next_child(&children, &(pid_t){0});
}
