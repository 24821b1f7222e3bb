#include "base/proc/file.h"

#include "base/span.h"
#include "base/system_call.h"

#include <dirent.h>

/* Whether the buffer has unread bytes, after a refill if need be. */
static bool has_more(struct proc_file *file, long call)
{
    if (file->at == file->end && file->fd >= 0) {
        long got = SYSTEM_CALL(call, file->fd, (long)file->buffer, (long)file->capacity, (long)file->offset);
        file->at = 0;
        file->end = got > 0 ? (size_t)got : 0;
        file->offset += file->end;
    }
    return file->at < file->end;
}

bool proc_next_text(struct proc_file *file, char separator, size_t size, char *out)
{
    if (!has_more(file, SYS_pread64))
        return false;
    size_t length = 0;
    for (char c; has_more(file, SYS_pread64) && (c = file->buffer[file->at++]) != separator;)
        if (length < size - 1)
            out[length++] = c;
    out[length] = '\0';
    return true;
}

const char *proc_next_entry(struct proc_file *directory)
{
    if (!has_more(directory, SYS_getdents64))
        return NULL;
    const char *entry = directory->buffer + directory->at;
    uint16_t size;
    __builtin_memcpy(&size, entry + offsetof(struct dirent64, d_reclen), sizeof size);
    directory->at += size;
    return entry + offsetof(struct dirent64, d_name);
}

const char *proc_next_name(struct proc_file *directory)
{
    for (const char *name; (name = proc_next_entry(directory));)
        if (is_digit(*name))
            return name;
    return NULL;
}

uint64_t proc_take_number(const char **text, unsigned base)
{
    uint64_t number = 0;
    const char *at = *text;
    for (; digit_value(*at) < base; at++)
        number = number * base + digit_value(*at);
    *text = *at ? at + 1 : at;
    return number;
}
