#include "read/index/store.h"

#include "base/io.h"
#include "base/pages.h"
#include "elf/cache/folder.h"
#include "read/index/index.h"

#include <inttypes.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>

/* An entry starts with the digest of its key and of the rest. */
struct entry_key {
    struct digest digest;
    char name[CACHE_NAME_BYTES];
};

void stored_put(struct stored *stored, uint64_t number)
{
    for (; number >= 0x80; number >>= 7)
        ARRAY_PUSH(stored->bytes, (uint8_t)(number | 0x80));
    ARRAY_PUSH(stored->bytes, (uint8_t)number);
}

uint64_t stored_take(struct cursor *cursor)
{
    uint64_t number = 0;
    for (unsigned shift = 0; shift < 64 && cursor_left(cursor); shift += 7) {
        uint8_t byte = *cursor->at++;
        number |= (uint64_t)(byte & 0x7f) << shift;
        if (byte < 0x80)
            return number;
    }
    cursor->failed = true;
    return 0;
}

/* Returns the folder's descriptor, or a negative number if nothing is kept for this trace. */
static int open_folder(const struct trace *trace, const void *question, size_t size, struct entry_key *key)
{
    char path[PATH_MAX];
    struct stat program;
    key->digest = trace->source->identity;
    if (index_is_off() || digests_are_equal(&key->digest, &(struct digest){0}) || !cache_folder_path(path) ||
        stat("/proc/self/exe", &program) < 0)
        return -1;
    const uint64_t build[] = {program.st_ino, (uint64_t)program.st_size, (uint64_t)program.st_mtim.tv_sec,
                              (uint64_t)program.st_mtim.tv_nsec};
    digest_add(&key->digest, build, sizeof build);
    digest_add(&key->digest, question, size);
    snprintf(key->name, sizeof key->name, "%016" PRIx64 CACHE_SUFFIX,
             hash_bytes(HASH_SEED, &key->digest, sizeof key->digest));
    return cache_folder_open(path);
}

bool store_read(const struct trace *trace, const void *question, size_t size, struct stored *answer)
{
    struct entry_key key;
    AUTO_CLOSE int folder = open_folder(trace, question, size, &key);
    size_t entry_bytes = 0;
    uint8_t *entry = folder < 0 ? NULL : cache_folder_read(folder, key.name, &entry_bytes);
    if (!entry)
        return false;
    bool is_sound = entry_bytes >= sizeof key.digest;
    size_t rest = entry_bytes - sizeof key.digest;
    if (is_sound) {
        digest_add(&key.digest, entry + sizeof key.digest, rest);
        is_sound = memcmp(entry, &key.digest, sizeof key.digest) == 0;
    }
    *answer = (struct stored){0};
    if (is_sound)
        ARRAY_APPEND(answer->bytes, entry + sizeof key.digest, rest);
    pages_destroy(entry, entry_bytes);
    return is_sound;
}

void store_write(const struct trace *trace, const void *question, size_t size, const struct stored *answer)
{
    if (trace->source->first_damage != UINT64_MAX || index_is_off())
        return;
    cache_folder_make();
    struct entry_key key;
    AUTO_CLOSE int folder = open_folder(trace, question, size, &key);
    if (folder < 0)
        return;
    digest_add(&key.digest, answer->bytes.items, answer->bytes.count);
    struct stored entry = {0};
    ARRAY_APPEND(entry.bytes, &key.digest, sizeof key.digest);
    ARRAY_APPEND(entry.bytes, answer->bytes.items, answer->bytes.count);
    cache_folder_write(folder, key.name, entry.bytes.items, entry.bytes.count);
    free(entry.bytes.items);
}
