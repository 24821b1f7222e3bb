#include "views/recordings.h"

#include "base/text.h"

#include <stdio.h>

char *recording_text(const struct trace_recording *recording)
{
    const struct file_recording *head = &recording->head;
    char ending[48] = "";
    if (head->ending == ENDING_SIGNAL)
        snprintf(ending, sizeof ending, " (killed by signal %u)", head->code);
    else if (head->ending == ENDING_EXIT && head->code)
        snprintf(ending, sizeof ending, " (exited with status %u)", head->code);
    char pids[48] = "";
    if (head->pid_offset)
        snprintf(pids, sizeof pids, " (%u is added to its pids)", head->pid_offset);
    AUTO_FREE char *host = text_escape(head->host);
    return string_format("%s: %.200s%s%s", host, recording->command, ending, pids);
}
