#include "elf/debug/search.h"

#include "base/io.h"
#include "elf/debug/debug_file.h"

#include <elfutils/libdwelf.h>
#include <fcntl.h>
#include <fts.h>
#include <gelf.h>
#include <string.h>
#include <sys/stat.h>

struct candidate {
    int fd;
    Elf *elf;
    struct build_id id;
};

/* The path may come from a trail, and merely opening a device can have an effect. */
static bool candidate_open(struct candidate *candidate, const char *path)
{
    struct stat status;
    *candidate = (struct candidate){.fd = -1};
    if (stat(path, &status) < 0 || !S_ISREG(status.st_mode) || status.st_size < (off_t)sizeof(Elf32_Ehdr))
        return false;
    candidate->fd = open(path, O_RDONLY | O_NONBLOCK | O_CLOEXEC);
    elf_version(EV_CURRENT);
    candidate->elf = candidate->fd < 0 ? NULL : elf_begin(candidate->fd, ELF_C_READ_MMAP, NULL);
    if (elf_kind(candidate->elf) != ELF_K_ELF)
        return false;
    const void *bytes;
    ssize_t size = dwelf_elf_gnu_build_id(candidate->elf, &bytes);
    if (size > 0)
        candidate->id = build_id_of(bytes, (size_t)size);
    return true;
}

static void candidate_close(struct candidate *candidate)
{
    elf_end(candidate->elf);
    close_pointed_to(&candidate->fd);
}

#define AUTO_CANDIDATE __attribute__((cleanup(candidate_close)))

static bool has_content(Elf *elf, enum debug_content content)
{
    size_t names;
    if (content == DEBUG_SHARED || elf_getshdrstrndx(elf, &names) < 0)
        return content == DEBUG_SHARED;
    GElf_Shdr header;
    for (Elf_Scn *section = NULL; (section = elf_nextscn(elf, section)) && gelf_getshdr(section, &header);) {
        const char *name = elf_strptr(elf, names, header.sh_name);
        bool has_lines = name && header.sh_type != SHT_NOBITS &&
                         (strcmp(name, ".debug_line") == 0 || strcmp(name, ".zdebug_line") == 0);
        if (content == DEBUG_SYMBOLS ? header.sh_type == SHT_SYMTAB : has_lines)
            return true;
    }
    return false;
}

struct lookup {
    const struct debug_request *request;
    struct debug_result *result;
    int fd;
};

/* Does nothing once a file has been found. */
static void try_file(struct lookup *lookup, const char *path)
{
    struct debug_result *result = lookup->result;
    AUTO_CANDIDATE struct candidate candidate = {.fd = -1};
    if (result->path || !candidate_open(&candidate, path))
        return;
    bool is_of_build = strcmp(candidate.id.digits, lookup->request->id.digits) == 0;
    result->has_build |= is_of_build;
    if (!has_content(candidate.elf, lookup->request->content))
        return;
    if (is_of_build) {
        result->path = string_copy(path);
        lookup->fd = candidate.fd;
        candidate.fd = -1;
    } else if (!result->other_build) {
        result->other_build = string_copy(path);
    }
}

static void try_by_build_id(struct lookup *lookup, const char *folder)
{
    const char *digits = lookup->request->id.digits;
    AUTO_FREE char *path = string_format("%s/.build-id/%.2s/%s.debug", folder, digits, digits + 2);
    try_file(lookup, path);
}

/* Links to files count. Links to folders are not followed, apart from one that the user has named. */
static void list_folder(struct debug_search *search, char *folder)
{
    FTS *walk = fts_open((char *[]){folder, NULL}, FTS_PHYSICAL | FTS_COMFOLLOW | FTS_NOCHDIR, NULL);
    for (const FTSENT *entry; walk && (entry = fts_read(walk));) {
        AUTO_CANDIDATE struct candidate candidate;
        if (candidate_open(&candidate, entry->fts_path))
            ARRAY_PUSH(search->listed, (struct listed_file){candidate.id, string_copy(entry->fts_path)});
    }
    if (walk)
        fts_close(walk);
}

/* Such a file is worth a mention if it turns out to be of another build. */
static bool is_named_after(const char *path, const char *module_path)
{
    size_t length = strlen(basename(module_path));
    const char *name = basename(path);
    return strncmp(name, basename(module_path), length) == 0 && (!name[length] || name[length] == '.');
}

static void try_folders(struct lookup *lookup, struct debug_search *search)
{
    for (size_t i = 0; i < search->folders.count; i++)
        try_by_build_id(lookup, search->folders.items[i]);
    if (lookup->result->path)
        return;
    for (size_t i = 0; i < search->folders.count && !search->has_listed; i++)
        list_folder(search, search->folders.items[i]);
    search->has_listed = true;
    for (size_t i = 0; i < search->listed.count; i++) {
        const struct listed_file *file = &search->listed.items[i];
        if (strcmp(file->id.digits, lookup->request->id.digits) == 0 ||
            is_named_after(file->path, lookup->request->path))
            try_file(lookup, file->path);
    }
}

/* Where gdb would look, for the name in the module's .gnu_debuglink, or else for MODULE.debug. */
static void try_beside_module(struct lookup *lookup)
{
    const char *path = lookup->request->path;
    AUTO_CANDIDATE struct candidate module;
    const char *link =
        candidate_open(&module, path) ? dwelf_elf_gnu_debuglink(module.elf, &(GElf_Word){0}) : NULL;
    AUTO_FREE char *name = link ? string_copy(link) : string_format("%s.debug", basename(path));
    static const char *const places[][2] = {{"", ""}, {"", ".debug/"}, {DEBUG_ROOT, ""}};
    for (size_t i = 0; i < COUNT_OF(places); i++) {
        AUTO_FREE char *beside =
            string_format("%s%.*s%s%s", places[i][0], (int)(basename(path) - path), path, places[i][1], name);
        try_file(lookup, beside);
    }
}

int debug_search_open(struct debug_search *search, const struct debug_request *request,
                      struct debug_result *result)
{
    *result = (struct debug_result){0};
    struct lookup lookup = {request, result, -ENOENT};
    if (!request->id.digits[0])
        return -ENOENT;
    try_folders(&lookup, search);
    try_by_build_id(&lookup, DEBUG_ROOT);
    try_beside_module(&lookup);
    try_file(&lookup, request->path);
    char fetched[PATH_MAX];
    if (!result->path && debug_server_fetch(&search->server, &request->id, request->module, fetched))
        try_file(&lookup, fetched);
    return lookup.fd;
}

void debug_result_deinit(struct debug_result *result)
{
    free(result->path);
    free(result->other_build);
}

int debug_search_add_folder(struct debug_search *search, const char *path, struct error *error)
{
    if (access(path, R_OK) < 0)
        return FAIL(error, errno, "cannot look for debug files in '%.800s': %s", path, strerror(errno));
    ARRAY_PUSH(search->folders, string_copy(path));
    return 0;
}

void debug_search_deinit(struct debug_search *search)
{
    for (size_t i = 0; i < search->folders.count; i++)
        free(search->folders.items[i]);
    for (size_t i = 0; i < search->listed.count; i++)
        free(search->listed.items[i].path);
    free(search->folders.items);
    free(search->listed.items);
}
