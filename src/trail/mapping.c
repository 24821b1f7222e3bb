#include "trail/mapping.h"

#include "base/pages.h"

#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#define CATALOG_GROWTH (256 * KB)

bool trail_name_valid(const char *name)
{
    size_t length = 0;
    for (; name[length]; length++) {
        char c = name[length];
        bool alphanumeric = (c >= '0' && c <= '9') || (c >= 'a' && c <= 'z') || (c >= 'A' && c <= 'Z');
        if (!alphanumeric && c != '.' && c != '_' && c != '-')
            return false;
    }
    return length > 0 && length <= TRAIL_NAME_MAX && name[0] != '.';
}

void trail_directory(char path[PATH_MAX])
{
    const char *chosen = secure_getenv(TRAIL_DIRECTORY_VARIABLE);
    if (chosen && *chosen)
        snprintf(path, PATH_MAX, "%s", chosen);
    else
        snprintf(path, PATH_MAX, "/dev/shm/ftrail-%u", (unsigned)geteuid());
}

uint64_t trail_pid_namespace(void)
{
    struct stat status;
    return stat("/proc/self/ns/pid", &status) == 0 ? status.st_ino : 0;
}

static void *map_part(int fd, size_t offset, size_t size)
{
    void *part = mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_SHARED, fd, (off_t)offset);
    if (part == MAP_FAILED)
        return NULL;
    /* A core dump would read every hole into memory, and the trail is not the program's data. */
    madvise(part, size, MADV_DONTDUMP);
    return part;
}

static int map_parts(struct trail *trail, int fd, bool whole_pool)
{
    struct stat status;
    if (fstat(fd, &status) < 0)
        return -errno;
    if (!S_ISREG(status.st_mode) || (uint64_t)status.st_size < TRAIL_BANK_OFFSET)
        return -EPROTO;
    trail->header = map_part(fd, 0, TRAIL_CATALOG_OFFSET);
    if (!trail->header)
        return -errno;
    trail->slots = (struct slot *)((uint8_t *)trail->header + TRAIL_SLOTS_OFFSET);
    trail->shape = trail->header->shape;
    if (LOAD_ACQUIRE(trail->header->magic) != TRAIL_MAGIC || !bank_valid(&trail->shape) ||
        (uint64_t)status.st_size < TRAIL_BANK_OFFSET + bank_bytes(&trail->shape, bank_streams(&trail->shape)))
        return -EPROTO;

    trail->catalog_mapped = CATALOG_GROWTH;
    trail->catalog = map_part(fd, TRAIL_CATALOG_OFFSET, trail->catalog_mapped);
    trail->streams = whole_pool ? bank_streams(&trail->shape) : bank_ready_streams(&trail->shape);
    trail->bank = map_part(fd, TRAIL_BANK_OFFSET, bank_bytes(&trail->shape, trail->streams));
    return trail->catalog && trail->bank ? 0 : -ENOMEM;
}

int trail_map(struct trail *trail, int fd, bool whole_pool)
{
    *trail = (struct trail){0};
    int result = map_parts(trail, fd, whole_pool);
    if (result < 0)
        trail_unmap(trail);
    return result;
}

void trail_unmap(struct trail *trail)
{
    if (trail->bank)
        munmap(trail->bank, bank_bytes(&trail->shape, trail->streams));
    pages_destroy(trail->catalog, trail->catalog_mapped);
    pages_destroy(trail->header, TRAIL_CATALOG_OFFSET);
    *trail = (struct trail){0};
}

/* Needs no descriptor, so it works after the program has closed them all or changed its root. */
static bool reach_catalog(struct trail *trail, size_t size)
{
    if (size <= trail->catalog_mapped)
        return true;
    size = round_up(size, CATALOG_GROWTH);
    void *moved = mremap(trail->catalog, trail->catalog_mapped, size, MREMAP_MAYMOVE);
    if (moved == MAP_FAILED)
        return false;
    trail->catalog = moved;
    trail->catalog_mapped = size;
    return true;
}

struct cursor trail_catalog(struct trail *trail)
{
    size_t size = min_u64(LOAD_ACQUIRE(trail->header->catalog_bytes), CATALOG_MAX_BYTES);
    if (!reach_catalog(trail, size))
        size = trail->catalog_mapped;
    return cursor_over(trail->catalog, size);
}

void *trail_catalog_reserve(struct trail *trail, size_t size)
{
    size = round_up(sizeof(struct catalog_entry) + size, CATALOG_ALIGN);
    for (;;) {
        uint64_t start = LOAD_ACQUIRE(trail->header->catalog_bytes);
        if (start % CATALOG_ALIGN || !range_fits(start, size, CATALOG_MAX_BYTES) ||
            !reach_catalog(trail, start + size) || pages_populate(trail->catalog + start, size) < 0)
            break;
        /* Storing the size is the claim, and anyone may then move the end: a killed writer blocks nobody. */
        struct catalog_entry *entry = (struct catalog_entry *)(trail->catalog + start);
        bool claimed = REPLACE_IF(entry->size, 0, (uint32_t)size);
        REPLACE_IF(trail->header->catalog_bytes, start, start + LOAD(entry->size));
        if (claimed)
            return entry + 1;
    }
    FETCH_ADD(trail->header->tallies[TALLY_CATALOG_FULL], 1);
    return NULL;
}

void trail_catalog_publish(void *payload, enum catalog_type type)
{
    STORE_RELEASE(((struct catalog_entry *)payload - 1)->type, type);
}
