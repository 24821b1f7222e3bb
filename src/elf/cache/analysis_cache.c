/*
 * A wrong result would mean a wrong patch, and neither a build id nor a file's times prove that its bytes are
 * the same: strip, patchelf and a hex editor all keep the id. So an entry's key is a digest of everything
 * that the analysis can read, and of the build of ftrail that ran it. Reading a file for that takes about a
 * hundredth of the time that decoding it does.
 *
 * The list of functions is always made afresh from the symbols. An entry holds only what the analysis adds.
 */
#include "elf/cache/analysis_cache.h"

#include "base/digest.h"
#include "base/io.h"
#include "base/pages.h"
#include "base/proc/file.h"
#include "base/span.h"
#include "elf/branch_analysis.h"
#include "elf/cache/folder.h"

#include <fcntl.h>
#include <string.h>

/* Less code than this is analysed in a millisecond or two. */
#define LEAST_CODE_BYTES (32 * KB)
#define NAMED_BUILD_ID_BYTES 20

/* The members of a function from `size` on are plain data, and are stored as they are. */
#define RESULT_OFFSET offsetof(struct function, size)
#define RESULT_BYTES (sizeof(struct function) - RESULT_OFFSET)

_Static_assert(RESULT_OFFSET == sizeof(uint64_t) + 3 * sizeof(char *),
               "only a function's address and its pointers come before `size`");
_Static_assert(sizeof(struct function_list) == sizeof(struct elf_file) + 12 * sizeof(size_t),
               "if the analysis fills in a new member of a list, pack() and unpack() must carry it");

static struct {
    /* Only a join writes these, and only an analysis reads them. Both hold the runtime's lock. */
    char folder[PATH_MAX]; /* empty if there is no cache */
    struct digest build;
    unsigned harmless_filters;
} analysis_cache;

/* An entry is this header, and then the results. */
struct entry_header {
    struct digest checksum; /* of the rest of the entry */
    struct digest key;
};

void analysis_cache_enable(struct cursor build_id, unsigned harmless_filters)
{
    if (!cursor_left(&build_id) || !cache_folder_path(analysis_cache.folder))
        analysis_cache.folder[0] = '\0';
    analysis_cache.build = (struct digest){0};
    digest_add(&analysis_cache.build, build_id.at, cursor_left(&build_id));
    analysis_cache.harmless_filters = harmless_filters;
}

static bool is_loaded(const struct elf_file *file, const Elf64_Shdr *section)
{
    for (const Elf64_Phdr *segment = file->segments; segment < file->segments + file->segment_count;
         segment++)
        if (segment->p_type == PT_LOAD && range_fits(segment->p_offset, segment->p_filesz, file->size) &&
            range_fits(section->sh_offset - segment->p_offset, section->sh_size, segment->p_filesz))
            return true;
    return false;
}

/* Adds all but the debug information, which may be many times the size of the rest. */
static void add_file(struct digest *digest, const struct elf_file *file)
{
    digest_add(digest, &file->size, sizeof file->size);
    if (!file->size)
        return;
    digest_add(digest, file->header, sizeof *file->header);
    digest_add(digest, file->segments, file->segment_count * sizeof *file->segments);
    digest_add(digest, file->sections, file->section_count * sizeof *file->sections);
    for (const Elf64_Phdr *segment = file->segments; segment < file->segments + file->segment_count;
         segment++)
        if (segment->p_type == PT_LOAD && segment->p_offset < file->size)
            digest_add(digest, file->bytes + segment->p_offset,
                       min_u64(segment->p_filesz, file->size - segment->p_offset));
    for (size_t i = 0; i < file->section_count; i++) {
        const Elf64_Shdr *section = &file->sections[i];
        struct cursor bytes = elf_section_bytes(file, section);
        bool is_debug_information = !(section->sh_flags & SHF_ALLOC) &&
                                    span_starts_with(span_of(elf_section_name(file, section)), ".debug_");
        if (!is_debug_information && !is_loaded(file, section))
            digest_add(digest, bytes.at, cursor_left(&bytes));
    }
}

static struct digest key_of(const struct function_list *list, const struct elf_file *file, unsigned extras)
{
    struct digest key = analysis_cache.build;
    digest_add(&key, &extras, sizeof extras);
    add_file(&key, file);
    add_file(&key, &list->debug_file);
    return key;
}

/* The build id is in the name only so that a user can tell whose entry it is. */
static void name_entry(const struct elf_file *file, const struct digest *key, char name[CACHE_NAME_BYTES])
{
    struct cursor id = elf_build_id(file, NULL);
    size_t length = 0;
    for (size_t i = 0; i < min_u64(cursor_left(&id), NAMED_BUILD_ID_BYTES); i++)
        length += (size_t)snprintf(name + length, CACHE_NAME_BYTES - length, "%02x", id.at[i]);
    snprintf(name + length, CACHE_NAME_BYTES - length, "%s%016llx" CACHE_SUFFIX, length ? "-" : "",
             (unsigned long long)key->words[0]);
}

static size_t packed_bytes(const struct function_list *list)
{
    return sizeof list->usdt_count + list->usdt_count * sizeof *list->usdt_windows +
           list->count * RESULT_BYTES + list->exit_count * sizeof *list->exits;
}

static void pack(const struct function_list *list, uint8_t *out)
{
    memcpy(out, &list->usdt_count, sizeof list->usdt_count);
    out += sizeof list->usdt_count;
    for (size_t i = 0; i < list->usdt_count; i++, out += sizeof *list->usdt_windows)
        memcpy(out, &list->usdt_windows[i], sizeof *list->usdt_windows);
    for (size_t i = 0; i < list->count; i++, out += RESULT_BYTES)
        __builtin_memcpy(out, (const uint8_t *)&list->items[i] + RESULT_OFFSET, RESULT_BYTES);
    memcpy(out, list->exits, list->exit_count * sizeof *list->exits);
}

/* Leaves the list as it was if it returns false. */
static bool unpack(struct function_list *list, struct cursor results)
{
    size_t usdt_count;
    cursor_read(&results, sizeof usdt_count, &usdt_count);
    size_t usdt_bytes = min_u64(usdt_count, UINT32_MAX) * sizeof *list->usdt_windows;
    const void *windows = cursor_take(&results, usdt_bytes);
    size_t exit_bytes = cursor_left(&results) - list->count * RESULT_BYTES;
    if (results.failed || exit_bytes > cursor_left(&results) || exit_bytes % sizeof *list->exits ||
        (usdt_count && !(list->usdt_windows = pages_create(usdt_bytes))))
        return false;
    if (!(list->exits = pages_create_populated(exit_bytes))) {
        pages_destroy(list->usdt_windows, usdt_bytes);
        list->usdt_windows = NULL;
        return false;
    }
    if ((list->usdt_count = usdt_count))
        memcpy(list->usdt_windows, windows, usdt_bytes);
    list->exit_count = list->exit_capacity = exit_bytes / sizeof *list->exits;
    for (size_t i = 0; i < list->count; i++)
        cursor_read(&results, RESULT_BYTES, (uint8_t *)&list->items[i] + RESULT_OFFSET);
    memcpy(list->exits, results.at, exit_bytes);
    return true;
}

static struct digest checksum_of(const struct entry_header *entry, size_t size)
{
    struct digest checksum = {0};
    digest_add(&checksum, &entry->key, size - sizeof entry->checksum);
    return checksum;
}

static bool is_sound(const struct entry_header *entry, size_t size, const struct digest *key)
{
    if (size < sizeof *entry || !digests_are_equal(&entry->key, key))
        return false;
    struct digest checksum = checksum_of(entry, size);
    return digests_are_equal(&entry->checksum, &checksum);
}

static bool load(struct function_list *list, int folder, const char *name, const struct digest *key)
{
    size_t size = 0;
    struct entry_header *entry = cache_folder_read(folder, name, &size);
    bool is_used =
        entry && is_sound(entry, size, key) && unpack(list, cursor_over(entry + 1, size - sizeof *entry));
    pages_destroy(entry, size);
    return is_used;
}

/* If the kernel does not say how many filters there are, any filter counts as too many. */
static bool filters_are_harmless(void)
{
    AUTO_CLOSE int fd = open("/proc/thread-self/status", O_RDONLY | O_CLOEXEC);
    struct proc_file status = PROC_FILE(fd, 2 * KB);
    bool are_harmless = false;
    for (char line[64]; proc_next_text(&status, '\n', sizeof line, line);) {
        const char *value = line + span_find(span_of(line), '\t') + 1;
        if (span_starts_with(span_of(line), "Seccomp:\t"))
            are_harmless = proc_take_number(&value, 10) == 0;
        else if (span_starts_with(span_of(line), "Seccomp_filters:\t"))
            are_harmless |= proc_take_number(&value, 10) <= analysis_cache.harmless_filters;
    }
    return are_harmless;
}

static void store(const struct function_list *list, const char *name, const struct digest *key)
{
    size_t size = sizeof(struct entry_header) + packed_bytes(list);
    AUTO_CLOSE int folder = cache_folder_open(analysis_cache.folder);
    struct entry_header *entry = folder < 0 ? NULL : pages_create(size);
    if (!entry)
        return;
    entry->key = *key;
    pack(list, (uint8_t *)(entry + 1));
    entry->checksum = checksum_of(entry, size);
    cache_folder_write(folder, name, entry, size);
    pages_destroy(entry, size);
}

static bool is_worth_caching(const struct function_list *list)
{
    return list->count && list->items[list->count - 1].address - list->items->address >= LEAST_CODE_BYTES;
}

int analyse_branches_cached(struct function_list *list, const struct elf_file *file, unsigned extras)
{
    int folder =
        *analysis_cache.folder && is_worth_caching(list) ? cache_folder_open(analysis_cache.folder) : -1;
    if (folder < 0)
        return analyse_branches(list, file, extras);
    struct digest key = key_of(list, file, extras);
    char name[CACHE_NAME_BYTES];
    name_entry(file, &key, name);
    bool is_found = load(list, folder, name, &key);
    /* The analysis takes long, and the program may close descriptors meanwhile, or have only one to spare. */
    close(folder);
    if (is_found)
        return 0;
    int result = analyse_branches(list, file, extras);
    if (result < 0 || !filters_are_harmless())
        return result;
    /* The file is mapped, so a change during the analysis would have given results that fit neither version.
     */
    struct digest afterwards = key_of(list, file, extras);
    if (digests_are_equal(&afterwards, &key))
        store(list, name, &key);
    return 0;
}
