/* The FUSE operations on names, attributes and directories. */
#include "fuse/operations.h"

#include <errno.h>
#include <string.h>
#include <unistd.h>

#define CACHE_SECONDS 1.0
/* A splice stops at the file's size, so a pipe of pages claims to have no end. */
#define ENDLESS_BYTES (INT64_C(1) << 60)

static fuse_ino_t inode_for(struct server *server, const char *path)
{
    return FUSE_ROOT_ID + name_table_number(&server->paths, span_of(path));
}

void tree_init(struct server *server)
{
    server->started = time(NULL);
    /* The first path gets the root's inode. */
    inode_for(server, "");
}

static char *child_path(fuse_req_t request, fuse_ino_t parent, const char *name)
{
    return string_format("%s%s%s", path_of_inode(request, parent), parent == FUSE_ROOT_ID ? "" : "/", name);
}

static mode_t mode_of(const struct control_file *file)
{
    if (!file)
        return S_IFDIR | 0750;
    bool is_readable = file->read || (file->flags & FILE_IS_PIPE);
    return S_IFREG | (is_readable ? 0440 : 0) | (file->write ? 0200 : 0);
}

static bool is_of_dynamic_event(struct control *control, struct place place)
{
    const struct symbols *symbols = place.system.length && !place.file ? control_catalog(control) : NULL;
    for (size_t i = 0; symbols && i < symbols->events.count; i++)
        if (event_is_dynamic(&symbols->events.items[i].format) &&
            span_is(place.system, symbols->events.items[i].format.system))
            return true;
    return false;
}

/* `may_vanish` says that a write can remove the path, which the kernel must therefore not remember. */
static int describe(struct server *server, const char *path, struct stat *status, bool *may_vanish)
{
    struct control control;
    struct place place;
    struct error error;
    int result = access_resolve(&control, server->live, path, &place, &error);
    if (result < 0)
        return result;
    *may_vanish = span_starts_with(span_of(path), "instances/") || is_of_dynamic_event(&control, place);
    control_deinit(&control);
    const struct control_file *file = place.file;
    *status = (struct stat){
        .st_ino = inode_for(server, path),
        .st_mode = mode_of(file),
        .st_nlink = 1,
        .st_uid = geteuid(),
        .st_gid = getegid(),
        .st_size = file && (file->flags & FILE_IS_RAW) ? ENDLESS_BYTES : 0,
    };
    status->st_atime = status->st_mtime = status->st_ctime = server->started;
    return 0;
}

static void reply_entry(fuse_req_t request, const char *path, int result)
{
    struct fuse_entry_param entry = {.attr_timeout = CACHE_SECONDS, .entry_timeout = CACHE_SECONDS};
    bool may_vanish;
    if (result < 0 || (result = describe(server_of(request), path, &entry.attr, &may_vanish)) < 0) {
        fuse_reply_err(request, -result);
        return;
    }
    entry.ino = entry.attr.st_ino;
    entry.entry_timeout = may_vanish ? 0 : CACHE_SECONDS;
    fuse_reply_entry(request, &entry);
}

static void look_up(fuse_req_t request, fuse_ino_t parent, const char *name)
{
    AUTO_FREE char *path = child_path(request, parent, name);
    reply_entry(request, path, 0);
}

static void get_attributes(fuse_req_t request, fuse_ino_t inode, struct fuse_file_info *info)
{
    (void)info;
    struct stat status;
    int result = describe(server_of(request), path_of_inode(request, inode), &status, &(bool){false});
    if (result < 0)
        fuse_reply_err(request, -result);
    else
        fuse_reply_attr(request, &status, CACHE_SECONDS);
}

/* As in the kernel, truncate() succeeds and does nothing. */
static void set_attributes(fuse_req_t request, fuse_ino_t inode, struct stat *wanted, int which,
                           struct fuse_file_info *info)
{
    (void)wanted;
    if (which & (FUSE_SET_ATTR_MODE | FUSE_SET_ATTR_UID | FUSE_SET_ATTR_GID))
        fuse_reply_err(request, EPERM);
    else
        get_attributes(request, inode, info);
}

struct directory_listing {
    fuse_req_t request;
    fuse_ino_t directory;
    ARRAY(char) bytes;
};

static void add_entry(void *context, const char *name, bool is_directory)
{
    struct directory_listing *listing = context;
    AUTO_FREE char *path = child_path(listing->request, listing->directory, name);
    struct stat status = {.st_ino = name[0] == '.' ? listing->directory
                                                   : inode_for(server_of(listing->request), path),
                          .st_mode = is_directory ? S_IFDIR : S_IFREG};
    size_t size = fuse_add_direntry(listing->request, NULL, 0, name, NULL, 0);
    ARRAY_RESERVE(listing->bytes, listing->bytes.count + size);
    fuse_add_direntry(listing->request, listing->bytes.items + listing->bytes.count, size, name, &status,
                      (off_t)(listing->bytes.count + size));
    listing->bytes.count += size;
}

static void open_directory(fuse_req_t request, fuse_ino_t inode, struct fuse_file_info *info)
{
    const char *path = path_of_inode(request, inode);
    struct control control;
    struct place place;
    struct error error;
    int result = access_resolve(&control, server_of(request)->live, path, &place, &error);
    if (result < 0) {
        fuse_reply_err(request, -result);
        return;
    }
    struct directory_listing *listing = allocate_zeroed(1, sizeof *listing);
    *listing = (struct directory_listing){.request = request, .directory = inode};
    add_entry(listing, ".", true);
    add_entry(listing, "..", true);
    path_take_instance(&path);
    control_list(&control, path, add_entry, listing);
    control_deinit(&control);
    info->fh = (uintptr_t)listing;
    fuse_reply_open(request, info);
}

static void read_directory(fuse_req_t request, fuse_ino_t inode, size_t size, off_t offset,
                           struct fuse_file_info *info)
{
    (void)inode;
    const struct directory_listing *listing = (const struct directory_listing *)info->fh;
    size_t start = min_u64((uint64_t)offset, listing->bytes.count);
    fuse_reply_buf(request, listing->bytes.items + start, min_u64(size, listing->bytes.count - start));
}

static void release_directory(fuse_req_t request, fuse_ino_t inode, struct fuse_file_info *info)
{
    (void)inode;
    AUTO_FREE struct directory_listing *listing = (struct directory_listing *)info->fh;
    free(listing->bytes.items);
    fuse_reply_err(request, 0);
}

static bool holds_instances(fuse_req_t request, fuse_ino_t directory)
{
    return strcmp(path_of_inode(request, directory), "instances") == 0;
}

static void make_directory(fuse_req_t request, fuse_ino_t parent, const char *name, mode_t mode)
{
    (void)mode;
    struct error error;
    AUTO_FREE char *path = child_path(request, parent, name);
    reply_entry(request, path,
                holds_instances(request, parent) ? access_add_instance(server_of(request)->live, name, &error)
                                                 : -EPERM);
}

static void remove_directory(fuse_req_t request, fuse_ino_t parent, const char *name)
{
    struct error error;
    fuse_reply_err(request, holds_instances(request, parent)
                                ? -access_remove_instance(server_of(request)->live, name, &error)
                                : EPERM);
}

static void refuse_unlink(fuse_req_t request, fuse_ino_t parent, const char *name)
{
    (void)parent, (void)name;
    fuse_reply_err(request, EPERM);
}

static void refuse_rename(fuse_req_t request, fuse_ino_t parent, const char *name, fuse_ino_t to,
                          const char *new_name, unsigned flags)
{
    (void)to, (void)new_name, (void)flags;
    refuse_unlink(request, parent, name);
}

static void refuse_creation(fuse_req_t request, fuse_ino_t parent, const char *name, mode_t mode,
                            struct fuse_file_info *info)
{
    (void)parent, (void)name, (void)mode, (void)info;
    fuse_reply_err(request, EACCES);
}

void tree_add_operations(struct fuse_lowlevel_ops *operations)
{
    operations->lookup = look_up;
    operations->getattr = get_attributes;
    operations->setattr = set_attributes;
    operations->opendir = open_directory;
    operations->readdir = read_directory;
    operations->releasedir = release_directory;
    operations->mkdir = make_directory;
    operations->rmdir = remove_directory;
    operations->unlink = refuse_unlink;
    operations->rename = refuse_rename;
    operations->create = refuse_creation;
}
