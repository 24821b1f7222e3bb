#include "elf/debug/debug_file.h"

#include "elf/debug/xz.h"
#include "elf/private_library.h"

#include <errno.h>
#include <stdio.h>
#include <string.h>
#include <zlib.h>

#define BUILD_ID_TEXT_BYTES 128

/* The runtime links only libc, so zlib is mapped just for this check. */
static bool has_crc(const struct elf_file *file, uint32_t expected)
{
    struct private_library zlib;
    if (private_library_search(&zlib, "libz.so.1", IMPORTS_UNREACHED) < 0)
        return false;
    __typeof__(crc32_z) *crc = private_library_find(&zlib, "crc32_z");
    bool matches = crc && crc(0, file->bytes, file->size) == expected;
    private_library_close(&zlib);
    return matches;
}

static int open_if_belongs(struct elf_file *debug, const char *path, struct cursor id, uint32_t sum)
{
    int result = elf_open(debug, path);
    if (result < 0)
        return result;
    struct cursor own = elf_build_id(debug, NULL);
    if (elf_section_of_type(debug, SHT_SYMTAB) &&
        (cursor_left(&id)
             ? cursor_left(&own) == cursor_left(&id) && memcmp(own.at, id.at, cursor_left(&id)) == 0
             : has_crc(debug, sum)))
        return 0;
    elf_close(debug);
    return -ESTALE;
}

int debug_file_open(struct elf_file *debug, const struct elf_file *file, const char *path,
                    char found[PATH_MAX])
{
    struct cursor id = elf_build_id(file, NULL);
    char digits[BUILD_ID_TEXT_BYTES] = "00";
    for (size_t i = 0; i < cursor_left(&id) && 2 * i + 2 < sizeof digits; i++)
        snprintf(digits + 2 * i, 3, "%02x", id.at[i]);
    snprintf(found, PATH_MAX, DEBUG_ROOT "/.build-id/%.2s/%s.debug", digits, digits + 2);
    if (cursor_left(&id) && open_if_belongs(debug, found, id, 0) == 0)
        return 0;

    /* .gnu_debuglink holds a file name, padded with NULs, and then that file's CRC. */
    struct cursor link = elf_section_bytes(file, elf_section_named(file, ".gnu_debuglink"));
    size_t name_bytes = excess_over(cursor_left(&link), sizeof(uint32_t));
    const char *name = cursor_take(&link, name_bytes);
    uint32_t sum = cursor_u32(&link);
    int directory_bytes = (int)strlen(path);
    while (directory_bytes && path[directory_bytes - 1] != '/')
        directory_bytes--;
    static const char *const places[][2] = {{"", ""}, {"", ".debug/"}, {DEBUG_ROOT "/", ""}};
    for (size_t i = 0; i < COUNT_OF(places) && name_bytes; i++) {
        snprintf(found, PATH_MAX, "%s%.*s%s%.*s", places[i][0], directory_bytes, path, places[i][1],
                 (int)min_u64(name_bytes, NAME_MAX), name);
        if (open_if_belongs(debug, found, id, sum) == 0)
            return 0;
    }
    return -ENOENT;
}

int debug_data_open(struct elf_file *debug, const struct elf_file *file)
{
    *debug = (struct elf_file){0};
    const Elf64_Shdr *section = elf_section_named(file, ".gnu_debugdata");
    uint8_t *bytes;
    size_t size;
    int result = section ? xz_unpack(elf_section_bytes(file, section), &bytes, &size) : -ENODATA;
    if (result < 0)
        return result;
    return elf_adopt(debug, bytes, size) < 0 ? -EINVAL : 0;
}

const char *debug_data_reason(int failure)
{
    if (failure == -ENOENT)
        return "liblzma.so.5 is not installed";
    if (failure != -EINVAL && failure != -ENOMEM)
        return "liblzma.so.5 is installed, but cannot be loaded";
    return failure == -ENOMEM ? "out of memory" : "it is damaged, or packed with more than LZMA2";
}
