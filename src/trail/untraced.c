#include "trail/untraced.h"

#include "trail/mapping.h"

#include <stdio.h>
#include <string.h>

void untraced_add(struct untraced_list *list, const char *path, enum untraced_reason reason)
{
    size_t size = strlen(path) + 1;
    uint32_t key = (uint32_t)hash_bytes(HASH_SEED + reason, path, size) | 1;
    for (struct untraced_program *entry = list->programs; entry < list->programs + UNTRACED_LIMIT; entry++) {
        if (REPLACE_IF(entry->key, 0, key)) {
            size_t skipped = excess_over(size, sizeof entry->name);
            memcpy(entry->name, path + skipped, size - skipped);
            STORE_RELEASE(entry->reason, reason);
        }
        if (LOAD(entry->key) == key)
            return;
    }
    STORE(list->has_more, true);
}

const char *untraced_explain(enum untraced_reason reason)
{
    static const char *const sentences[UNTRACED_REASON_COUNT] = {
        [UNTRACED_NO_REASON] = "",
        [UNTRACED_OTHER_LIBC] = "its libc is musl, or another that is not glibc; build it with glibc",
        [UNTRACED_OLD_GLIBC] = "its glibc is older than the runtime needs; run it with ftrail's glibc",
        [UNTRACED_32_BIT] = "it is not an x86-64 program, but a 32-bit one",
        [UNTRACED_OTHER_CPU] = "it is not an x86-64 program",
        [UNTRACED_NO_RUNTIME] =
            "it cannot open libftrail.so, from its root or as its user; install ftrail there",
        [UNTRACED_NO_TRAIL] = "it cannot open the trail from its root; mount $FTRAIL_DIR there",
        [UNTRACED_ADDRESS_SPACE] = "the limit on address space (ulimit -v) leaves no room for ftrail",
        [UNTRACED_DATA] = "the limit on data (ulimit -d) leaves no room for ftrail",
        [UNTRACED_STACK] = "the limit on stack size (ulimit -s) leaves no room for ftrail",
    };
    return sentences[reason];
}

static void add_note(struct trail *trail, const char *text)
{
    size_t size = strlen(text) + 1;
    char *note = trail_catalog_reserve(trail, size);
    if (note) {
        memcpy(note, text, size);
        trail_catalog_publish(note, CATALOG_NOTE);
    }
}

void untraced_publish(struct trail *trail)
{
    struct untraced_list *list = &trail->header->untraced;
    for (struct untraced_program *entry = list->programs; entry < list->programs + UNTRACED_LIMIT; entry++) {
        uint32_t reason = LOAD_ACQUIRE(entry->reason);
        if (!reason || reason >= UNTRACED_REASON_COUNT || !REPLACE_IF(entry->is_published, false, true))
            continue;
        char text[512];
        snprintf(text, sizeof text, "%.*s was not traced: %s", (int)sizeof entry->name, entry->name,
                 untraced_explain(reason));
        add_note(trail, text);
    }
    if (LOAD(list->has_more) && REPLACE_IF(list->is_more_published, false, true))
        add_note(trail, "more programs were not traced than the trail has room to name");
}
