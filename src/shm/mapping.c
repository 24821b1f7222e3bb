#include "shm/mapping.h"

#include "base/pages.h"
#include "base/system_call.h"

#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#define CATALOG_GROWTH (256 * KB)
#define WINDOW_STEP (64 * MB)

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
        snprintf(path, PATH_MAX, TRAIL_DEFAULT_DIRECTORY, (unsigned)geteuid());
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

static bool file_reaches(int fd, uint64_t size)
{
    struct stat status;
    return fstat(fd, &status) == 0 && S_ISREG(status.st_mode) && (uint64_t)status.st_size >= size;
}

static int map_parts(struct trail *trail, int fd)
{
    if (!file_reaches(fd, TRAIL_EXTENTS_OFFSET))
        return -EPROTO;
    trail->header = map_part(fd, 0, TRAIL_CATALOG_OFFSET);
    if (!trail->header)
        return -errno;
    trail->shadow_stacks = (struct shadow_stack *)((uint8_t *)trail->header + TRAIL_SHADOW_STACKS_OFFSET);
    if (LOAD_ACQUIRE(trail->header->magic) != TRAIL_MAGIC)
        return -EPROTO;
    trail->catalog_mapped = CATALOG_GROWTH;
    trail->catalog = map_part(fd, TRAIL_CATALOG_OFFSET, trail->catalog_mapped);
    return trail->catalog ? 0 : -ENOMEM;
}

int trail_map(struct trail *trail, int fd)
{
    *trail = (struct trail){0};
    int result = map_parts(trail, fd);
    if (result < 0)
        trail_unmap(trail);
    return result;
}

struct trail_header *trail_map_front(int fd)
{
    struct trail_header *header =
        file_reaches(fd, TRAIL_FRONT_BYTES) ? map_part(fd, 0, TRAIL_FRONT_BYTES) : NULL;
    if (header && LOAD_ACQUIRE(header->magic) == TRAIL_MAGIC)
        return header;
    pages_destroy(header, TRAIL_FRONT_BYTES);
    return NULL;
}

unsigned trail_other_layout(int fd)
{
    uint64_t magic = 0;
    SYSTEM_CALL(SYS_pread64, fd, (long)&magic, sizeof magic, offsetof(struct trail_header, magic));
    return magic == TRAIL_MAGIC ? 0 : layout_of_magic(magic);
}

void trail_note_refusal(int fd)
{
    /* A write() would raise SIGXFSZ under `ulimit -f 0`. */
    struct trail_header *header = trail_other_layout(fd) ? map_part(fd, 0, page_bytes()) : NULL;
    if (header)
        STORE(header->refused_magic, TRAIL_MAGIC);
    pages_destroy(header, page_bytes());
}

void trail_unmap(struct trail *trail)
{
    pages_destroy(trail->catalog, trail->catalog_mapped);
    pages_destroy(trail->header, TRAIL_CATALOG_OFFSET);
    *trail = (struct trail){0};
}

/* Grows a mapping of one page to `size`. On failure it unmaps the page. */
static uint8_t *stretch(uint8_t *page, size_t size)
{
    void *moved = mremap(page, page_bytes(), size, MREMAP_MAYMOVE);
    if (moved != MAP_FAILED)
        return moved;
    munmap(page, page_bytes());
    return NULL;
}

/* Walks a window along the file, so that little address space is needed at any time. */
static void *reach_extent(const struct trail *trail, uint64_t offset, size_t size)
{
    uint8_t *window = mremap(trail->header, 0, page_bytes(), MREMAP_MAYMOVE);
    if (window == MAP_FAILED)
        return NULL;
    /* A copy of a locked mapping is locked too, and would fill every hole on the way. */
    SYSTEM_CALL(SYS_munlock, (long)window, page_bytes());
    for (uint64_t step; (step = min_u64(offset, WINDOW_STEP)); offset -= step) {
        window = stretch(window, step + page_bytes());
        if (!window)
            return NULL;
        munmap(window, step);
        window += step;
    }
    window = stretch(window, size);
    /* Populating the last page fails if the file is too short, where touching it would raise SIGBUS. */
    if (window && pages_populate(window + size - 1, 1) < 0) {
        munmap(window, size);
        return NULL;
    }
    return window;
}

void *trail_map_extent(const struct trail *trail, int fd, uint64_t offset, size_t size)
{
    if (offset < TRAIL_EXTENTS_OFFSET || offset % page_bytes() || !size ||
        !range_fits(offset, size, TRAIL_MAX_BYTES))
        return NULL;
    if (fd < 0)
        return reach_extent(trail, offset, size);
    return file_reaches(fd, offset + size) ? map_part(fd, offset, size) : NULL;
}

int buffer_map(struct trace_buffer *buffer, const struct trail *trail, int fd, struct buffer_place place,
               bool whole_pool)
{
    *buffer = (struct trace_buffer){0};
    if (!place.serial || !buffer_valid(&place.shape))
        return -EPROTO;
    uint32_t streams = whole_pool ? buffer_streams(&place.shape) : buffer_ready_streams(&place.shape);
    uint8_t *bytes = trail_map_extent(trail, fd, place.offset, buffer_bytes(&place.shape, streams));
    if (!bytes)
        return -ENOMEM;
    *buffer = (struct trace_buffer){place, bytes, streams};
    return 0;
}

void buffer_unmap(struct trace_buffer *buffer)
{
    if (buffer->bytes)
        munmap(buffer->bytes, buffer_bytes(&buffer->place.shape, buffer->streams));
    *buffer = (struct trace_buffer){0};
}

uint32_t trail_read_settings(const struct trail *trail, uint32_t instance, struct settings *settings)
{
    const uint32_t *shared_version = &trail->header->instances[instance].version;
    for (;;) {
        /* Pairs with the store in live_instance_store(). The next change fills the other copy. */
        uint32_t version = LOAD_ACQUIRE(*shared_version);
        if (version)
            settings_copy(settings, trail_settings(trail, instance, version));
        __atomic_thread_fence(__ATOMIC_ACQUIRE);
        if (LOAD(*shared_version) == version)
            return version;
    }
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
        /*
         * The writer that stores the size owns the entry. Any writer may then advance `catalog_bytes`, so one
         * that is killed in between blocks nobody.
         */
        struct catalog_entry *entry = (struct catalog_entry *)(trail->catalog + start);
        bool claimed = COMPARE_EXCHANGE(entry->size, 0, (uint32_t)size);
        COMPARE_EXCHANGE(trail->header->catalog_bytes, start, start + LOAD(entry->size));
        if (claimed)
            return entry + 1;
    }
    FETCH_ADD(trail->header->loss_counters[LOSS_CATALOG_FULL], 1);
    return NULL;
}

void trail_catalog_publish(void *payload, enum catalog_type type)
{
    STORE_RELEASE(((struct catalog_entry *)payload - 1)->type, type);
}

int trail_publish_event(struct trail *trail, const struct catalog_event *format, size_t size)
{
    uint64_t *keys = trail->header->event_keys;
    uint64_t key = (format->key | 2) & ~(uint64_t)EVENT_KEY_PUBLISHED;
    for (size_t tries = 0; tries < EVENT_ID_LIMIT - FIRST_EVENT_ID; tries++) {
        uint16_t id = FIRST_EVENT_ID + (key / 4 + tries) % (EVENT_ID_LIMIT - FIRST_EVENT_ID);
        COMPARE_EXCHANGE(keys[id], 0, key);
        uint64_t found = LOAD_ACQUIRE(keys[id]);
        if (found == (key | EVENT_KEY_PUBLISHED))
            return id;
        if (found != key)
            continue;
        /* The process that claimed the id may have been killed. A second copy of the format does no harm. */
        struct catalog_event *entry = trail_catalog_reserve(trail, size);
        if (!entry)
            return -ENOMEM;
        memcpy(entry, format, size);
        entry->id = id;
        trail_catalog_publish(entry, CATALOG_EVENT);
        STORE_RELEASE(keys[id], key | EVENT_KEY_PUBLISHED);
        return id;
    }
    return -ENOSPC;
}
