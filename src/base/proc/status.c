#include "base/proc/status.h"

#include "base/proc/lists.h"

#include <string.h>

static uint64_t kilobytes(const char *value)
{
    while (*value == ' ')
        value++;
    return proc_take_number(&value, 10);
}

static void take_field(struct proc_status *status, const char *label, const char *value)
{
    if (strcmp(label, "Name") == 0) {
        memcpy(status->name, value, strnlen(value, sizeof status->name - 1));
    } else if (strcmp(label, "State") == 0) {
        status->state = *value;
    } else if (strcmp(label, "Tgid") == 0) {
        status->process = (pid_t)proc_take_number(&value, 10);
    } else if (strcmp(label, "TracerPid") == 0) {
        status->tracer = (pid_t)proc_take_number(&value, 10);
    } else if (strcmp(label, "Uid") == 0) {
        status->real_user = (uid_t)proc_take_number(&value, 10);
        status->effective_user = (uid_t)proc_take_number(&value, 10);
    } else if (strcmp(label, "Kthread") == 0) {
        status->is_kernel_thread = *value == '1';
    } else if (strcmp(label, "VmSize") == 0) {
        status->has_memory = true;
        status->mapped_kb = kilobytes(value);
    } else if (strcmp(label, "SigPnd") == 0) {
        status->pending_signals = proc_take_number(&value, 16);
    } else if (strcmp(label, "SigBlk") == 0) {
        status->blocked_signals = proc_take_number(&value, 16);
    } else if (strcmp(label, "SigIgn") == 0) {
        status->ignored_signals = proc_take_number(&value, 16);
    } else if (strcmp(label, "SigCgt") == 0) {
        status->caught_signals = proc_take_number(&value, 16);
    } else if (strcmp(label, "CapEff") == 0) {
        status->capabilities = proc_take_number(&value, 16);
    } else if (strcmp(label, "VmLck") == 0) {
        status->locked_kb = kilobytes(value);
    } else if (strcmp(label, "Seccomp") == 0) {
        status->seccomp_mode = (unsigned)proc_take_number(&value, 10);
    } else if (strcmp(label, "Seccomp_filters") == 0) {
        status->seccomp_filters = (unsigned)proc_take_number(&value, 10);
    }
}

/* Each line is "LABEL:\tVALUE". */
struct proc_status proc_status_of(pid_t id)
{
    struct proc_status status = {0};
    AUTO_PROC_CLOSE struct proc_file file = PROC_FILE(proc_open("%d/status", id), 2 * KB);
    for (char line[128]; proc_next_text(&file, '\n', sizeof line, line);) {
        char *colon = strstr(line, ":\t");
        if (colon) {
            *colon = '\0';
            take_field(&status, line, colon + strlen(":\t"));
        }
    }
    return status;
}
