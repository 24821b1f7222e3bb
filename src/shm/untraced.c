#include "shm/untraced.h"

#include "shm/mapping.h"

#include <stdio.h>
#include <string.h>

/* The parent may know the program only by a name to search for. */
static uint32_t key_of(const char *path, enum untraced_reason reason)
{
    for (const char *slash; (slash = strchr(path, '/'));)
        path = slash + 1;
    return (uint32_t)hash_bytes(HASH_SEED + reason, path, strlen(path)) | 1;
}

void untraced_add(struct untraced_list *list, const char *path, enum untraced_reason reason)
{
    size_t size = strlen(path) + 1;
    uint32_t key = key_of(path, reason);
    for (struct untraced_program *entry = list->programs; entry < list->programs + UNTRACED_LIMIT; entry++) {
        if (COMPARE_EXCHANGE(entry->key, 0, key)) {
            size_t skipped = excess_over(size, sizeof entry->name);
            memcpy(entry->name, path + skipped, size - skipped);
            STORE_RELEASE(entry->reason, reason);
        }
        if (LOAD(entry->key) == key) {
            FETCH_ADD(entry->runs, 1);
            return;
        }
    }
    if (untraced_is_certain(reason))
        __atomic_fetch_or(&list->more_reasons, 1U << reason, __ATOMIC_RELAXED);
}

static bool count_down(int32_t *count) // NOLINT(readability-non-const-parameter): the exchange writes it
{
    for (int32_t old; (old = LOAD(*count)) > 0;)
        if (COMPARE_EXCHANGE(*count, old, old - 1))
            return true;
    return false;
}

void untraced_take_back(struct untraced_list *list, const char *path, enum untraced_reason reason)
{
    uint32_t key = key_of(path, reason);
    for (struct untraced_program *entry = list->programs; entry < list->programs + UNTRACED_LIMIT; entry++)
        if (LOAD(entry->key) == key)
            count_down(&entry->runs);
}

bool untraced_arrive(struct untraced_list *list, const char *path)
{
    for (enum untraced_reason reason = UNTRACED_STATIC; reason < UNTRACED_REASON_COUNT; reason++)
        untraced_take_back(list, path, reason);
    return count_down(&list->awaited);
}

const char *untraced_explain(enum untraced_reason reason)
{
    static const char *const sentences[UNTRACED_REASON_COUNT] = {
        [UNTRACED_NO_REASON] = "",
        [UNTRACED_OTHER_LIBC] = "its libc is musl, or another that is not glibc; build it with glibc",
        [UNTRACED_OLD_GLIBC] = "its glibc is older than the runtime needs; run it with ftrail's glibc",
        [UNTRACED_32_BIT] =
            "it is not an " ARCH_NAME " program, but a 32-bit one; its children go untraced too",
        [UNTRACED_OTHER_CPU] = "it is not an " ARCH_NAME " program",
        [UNTRACED_NO_RUNTIME] =
            "it cannot open libftrail.so, from its root or as its user; install ftrail there",
        [UNTRACED_NO_TRAIL] = "it cannot open the trail from its root; mount $FTRAIL_DIR there",
        [UNTRACED_ADDRESS_SPACE] = "the limit on address space (ulimit -v) leaves no room for ftrail",
        [UNTRACED_DATA] = "the limit on data (ulimit -d) leaves no room for ftrail",
        [UNTRACED_STACK] = "the limit on stack size (ulimit -s) leaves no room for ftrail",
        [UNTRACED_NO_PRELOAD] = "its parent left ftrail's entry out of LD_PRELOAD; pass that variable on",
        [UNTRACED_NO_NAME] = "its parent left out FTRAIL_NAME or FTRAIL_DIR; pass those variables on",
        [UNTRACED_OTHER_TRAIL] = "its FTRAIL_NAME and FTRAIL_DIR name another trail",
        [UNTRACED_OTHER_USER] = "it runs as another user, and a trail is one user's; run ftrail as that user",
        [UNTRACED_SECCOMP] =
            "its parent has a seccomp filter that might kill it for joining; record it by itself",
        [UNTRACED_UNREADABLE] =
            "its file cannot be read, to see that ftrail would not harm it or its children; "
            "make it readable, or set FTRAIL_KEEP_PRELOAD=1",
        [UNTRACED_OWN_MLOCKALL] =
            "it calls mlockall without libc, which would lock ftrail's memory too; to trace it "
            "and its children, attach after that call, or set FTRAIL_KEEP_PRELOAD=1",
        [UNTRACED_CHILDREN] =
            "ftrail cannot intercept its execs; put 'ftrail record' after it, attach to its child, "
            "or set FTRAIL_KEEP_PRELOAD=1",
        [UNTRACED_STATIC] = "it is statically linked; link it dynamically, or with libftrail.a",
        [UNTRACED_GO] = "it is a Go program; use 'go tool trace'",
        [UNTRACED_SETUID] =
            "a setuid or setgid program ignores the environment; trace a copy without that bit",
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

static void publish_programs(struct trail *trail, bool likely_too)
{
    struct untraced_list *list = &trail->header->untraced;
    char text[512];
    for (struct untraced_program *entry = list->programs; entry < list->programs + UNTRACED_LIMIT; entry++) {
        uint32_t reason = LOAD_ACQUIRE(entry->reason);
        if (!reason || reason >= UNTRACED_REASON_COUNT || LOAD(entry->runs) <= 0 ||
            !(likely_too || untraced_is_certain(reason)) ||
            !COMPARE_EXCHANGE(entry->is_published, false, true))
            continue;
        snprintf(text, sizeof text, "%s%.*s was not traced: %s",
                 reason == UNTRACED_CHILDREN ? "any program started by " : "", (int)sizeof entry->name,
                 entry->name, untraced_explain(reason));
        add_note(trail, text);
    }
    for (enum untraced_reason reason = 1; reason < UNTRACED_REASON_COUNT; reason++) {
        uint32_t bit = 1U << reason;
        if (!(LOAD(list->more_reasons) & bit) ||
            (__atomic_fetch_or(&list->published_reasons, bit, __ATOMIC_RELAXED) & bit))
            continue;
        snprintf(text, sizeof text, "a program that the trail has no room to name was not traced: %s",
                 untraced_explain(reason));
        add_note(trail, text);
    }
}

void untraced_publish(struct trail *trail)
{
    /* A recorder comes by so often that it would find programs that are just about to join. */
    publish_programs(trail, !trail->header->owner_pid);
}

void untraced_publish_rest(struct trail *trail)
{
    struct untraced_list *list = &trail->header->untraced;
    int64_t explained = 0;
    for (struct untraced_program *entry = list->programs; entry < list->programs + UNTRACED_LIMIT; entry++)
        if (LOAD(entry->reason) >= UNTRACED_STATIC && LOAD(entry->runs) > 0 && !LOAD(entry->is_published))
            explained += LOAD(entry->runs);
    publish_programs(trail, true);
    int64_t missing = __atomic_exchange_n(&list->awaited, 0, __ATOMIC_RELAXED);
    FETCH_ADD(trail->header->loss_counters[LOSS_NOT_FOLLOWED],
              (uint64_t)(missing > explained ? missing : explained));
    if (missing > explained)
        add_note(trail,
                 "some child programs never joined, and their parents saw no reason: a program that lacks a "
                 "library, is killed as it starts, or has file capabilities does that");
}
