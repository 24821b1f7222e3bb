#include "store/output_file.h"

#include "base/memory.h"

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

static int keep_old(struct output_file *file, struct error *error)
{
    char *old_path = string_format("%s.old", file->path);
    if (rename(file->path, old_path) == 0) {
        file->old_path = old_path;
        return 0;
    }
    int result = FAIL(error, errno, "cannot keep %s as %s: %s; choose another file with -o", file->path,
                      old_path, strerror(errno));
    free(old_path);
    return result;
}

int output_file_open(struct output_file *file, const char *path, struct error *error)
{
    *file = (struct output_file){.fd = -1};
    struct stat status;
    bool exists = stat(path, &status) == 0;
    int result = 0;
    if (exists && S_ISREG(status.st_mode)) {
        /* A link stays a link: it is its target that is kept. */
        file->path = realpath(path, NULL);
        if (file->path)
            result = keep_old(file, error);
    } else if (!exists) {
        file->path = string_copy(path);
    }
    if (result == 0) {
        file->fd = open(path, O_WRONLY | O_CREAT | O_CLOEXEC, S_IRUSR | S_IWUSR);
        if (file->fd < 0)
            result =
                FAIL(error, errno, "cannot write %s: %s; choose another file with -o", path, strerror(errno));
    }
    if (result < 0)
        output_file_discard(file);
    return result;
}

int output_file_close(struct output_file *file)
{
    int result = file->fd >= 0 && close(file->fd) < 0 ? -errno : 0;
    free(file->path);
    free(file->old_path);
    *file = (struct output_file){.fd = -1};
    return result;
}

void output_file_discard(struct output_file *file)
{
    if (file->old_path)
        rename(file->old_path, file->path);
    else if (file->path && file->fd >= 0)
        unlink(file->path);
    output_file_close(file);
}
