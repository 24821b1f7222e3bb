#include "runtime/patch/passed_over.h"

#include "runtime/core/runtime.h"

#include <string.h>

static bool is_listed(uint64_t inode, const char *name, size_t name_size)
{
    struct cursor entries = trail_catalog(&runtime.trail);
    uint32_t type;
    for (struct cursor payload; catalog_next(&entries, &type, &payload);) {
        struct catalog_passed_over head;
        if (type == CATALOG_PASSED_OVER && cursor_read(&payload, sizeof head, &head) && head.inode == inode &&
            cursor_left(&payload) >= name_size && memcmp(payload.at, name, name_size) == 0)
            return true;
    }
    return false;
}

void passed_over_publish(const struct elf_file *file, enum passed_over_kind kind, const char *name,
                         const char *path)
{
    size_t name_size = strlen(name) + 1;
    size_t path_size = strlen(path) + 1;
    if (is_listed(file->status.st_ino, name, name_size))
        return;
    struct catalog_passed_over *head =
        trail_catalog_reserve(&runtime.trail, sizeof *head + name_size + path_size);
    if (!head)
        return;
    *head = (struct catalog_passed_over){.inode = file->status.st_ino, .kind = kind};
    memcpy(head + 1, name, name_size);
    memcpy((char *)(head + 1) + name_size, path, path_size);
    trail_catalog_publish(head, CATALOG_PASSED_OVER);
}
