#include "folders.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <string.h>
#include <unistd.h>

#include "status.h"

/* Like errno_fail, for a path other than the request's. */
static th_status fail_at(th_error *error, const char *action, const char *path)
{
    int cause = errno;
    char text[1024];
    snprintf(text, sizeof text, "%s \"%.900s\"", action, path);
    errno = cause;
    return errno_fail(error, text);
}

th_status folder_sync_entry(const char *path, th_error *error)
{
    path_buffer folder = path_folder(path);
    int descriptor = open(folder.text, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    if (descriptor < 0) /* a folder that may be written but not read cannot be synced */
        return errno == EACCES ? TH_OK : fail_at(error, "open the folder", folder.text);
    th_status status = TH_OK;
    if (fsync(descriptor) != 0 && errno != EINVAL && errno != ENOTSUP && errno != ENOSYS)
        status = fail_at(error, "sync the folder", folder.text);
    close(descriptor);
    return status;
}

static th_status make_folders(const char *path, th_error *error)
{
    path_buffer folder;
    TH_TRY(path_format(&folder, error, "%s", path));
    char *slash = folder.text + strspn(folder.text, "/");
    while ((slash = strchr(slash, '/'))) {
        *slash = '\0';
        struct stat facts;
        if (stat(folder.text, &facts) == 0) {
            if (!S_ISDIR(facts.st_mode))
                return th_fail(error, TH_FAILED, "\"%s\" is a file, not a folder", folder.text);
        } else if (mkdir(folder.text, 0777) == 0) {
            TH_TRY(folder_sync_entry(folder.text, error));
        } else if (errno != EEXIST && errno != ENOENT) {
            return fail_at(error, "make the folder", folder.text);
        }
        *slash++ = '/';
    }
    return TH_OK;
}

th_status folder_create_file(const char *path, int flags, int *descriptor, th_error *error)
{
    /* More than two rounds, for a sweep may take a folder while it is still empty. */
    for (int round = 0; round < 4; round++) {
        *descriptor = open(path, flags | O_CREAT | O_CLOEXEC, 0666);
        if (*descriptor >= 0)
            return TH_OK;
        if (!errno_is_absent())
            return errno_fail(error, "create it");
        TH_TRY(make_folders(path, error));
    }
    return th_fail(error, TH_FAILED,
                   "cannot make its folder: a link on the way leads nowhere, or the file system "
                   "takes no new files");
}

/* A folder being walked. The path that all levels share grows and shrinks with the walk. */
typedef struct level {
    const struct level *parent;
    path_buffer *path;
    const char *relative; /* the part of `path` below the walk's root */
    dev_t device;
    ino_t inode;
    th_status (*take)(const struct level *folder, th_error *error); /* `path` is an entry's */
    const void *job;
} level;

static bool is_own_ancestor(const level *folder)
{
    for (const level *above = folder->parent; above; above = above->parent)
        if (above->device == folder->device && above->inode == folder->inode)
            return true;
    return false;
}

static th_status take_entries(const level *folder, DIR *stream, th_error *error)
{
    char *text = folder->path->text;
    size_t length = strlen(text);
    for (;;) {
        errno = 0;
        const struct dirent *entry = readdir(stream);
        if (!entry)
            return errno == 0 || errno_is_absent() ? TH_OK : fail_at(error, "list", text);
        if (strcmp(entry->d_name, ".") == 0 || strcmp(entry->d_name, "..") == 0)
            continue;
        if (length + strlen(entry->d_name) + 2 > PATH_MAX) /* with room for a '/' */
            return th_fail(error, TH_FAILED, "holds a path of over %d bytes", PATH_MAX - 2);
        memcpy(text + length, entry->d_name, strlen(entry->d_name) + 1);
        th_status status = folder->take(folder, error);
        text[length] = '\0';
        TH_TRY(status);
    }
}

/* `folder.path` ends in '/'. */
static th_status walk(level folder, th_error *error)
{
    DIR *stream = opendir(folder.path->text);
    if (!stream)
        return errno_is_absent() ? TH_OK : fail_at(error, "list", folder.path->text);
    struct stat facts;
    th_status status = TH_OK;
    if (fstat(dirfd(stream), &facts) != 0) {
        status = fail_at(error, "list", folder.path->text);
    } else {
        folder.device = facts.st_dev;
        folder.inode = facts.st_ino;
        if (!is_own_ancestor(&folder))
            status = take_entries(&folder, stream, error);
    }
    closedir(stream);
    return status;
}

static th_status walk_root(const char *root, th_status (*take)(const level *, th_error *),
                           const void *job, th_error *error)
{
    path_buffer path;
    TH_TRY(path_format(&path, error, "%s%s", root, *path_name(root) ? "/" : ""));
    const char *relative = path.text + strlen(path.text);
    return walk((level){.path = &path, .relative = relative, .take = take, .job = job}, error);
}

/* Walks the entry that `folder` is at. */
static th_status walk_entry(const level *folder, th_error *error)
{
    level below = *folder;
    below.parent = folder;
    char *end = strchr(folder->path->text, '\0');
    memcpy(end, "/", 2);
    th_status status = walk(below, error);
    *end = '\0';
    return status;
}

typedef struct listing {
    bool recursive;
    th_visit visit;
    void *user;
} listing;

static bool is_link(const char *path)
{
    struct stat facts;
    return lstat(path, &facts) == 0 && S_ISLNK(facts.st_mode);
}

static th_status list_entry(const level *folder, th_error *error)
{
    const listing *job = folder->job;
    const char *path = folder->path->text;
    struct stat facts;
    if (temporary_parse(path, NULL))
        return TH_OK;
    if (stat(path, &facts) != 0) {
        if (!errno_is_absent() && errno != ELOOP)
            return fail_at(error, "look at", path);
        const th_object link = {.size = sizeof link, .flags = TH_OBJECT_BROKEN_LINK};
        return is_link(path) ? job->visit(job->user, folder->relative, &link, error) : TH_OK;
    }
    if (S_ISDIR(facts.st_mode) && job->recursive)
        return walk_entry(folder, error);
    if (!S_ISDIR(facts.st_mode) && !S_ISREG(facts.st_mode))
        return TH_OK;
    th_object object = file_describe(&facts);
    if (S_ISDIR(facts.st_mode) && is_link(path))
        object.flags |= TH_OBJECT_LINK;
    return job->visit(job->user, folder->relative, &object, error);
}

th_status folder_list(void *store, const th_request *request, uint32_t recursive, th_visit visit,
                      void *user, th_error *error)
{
    (void)store;
    return walk_root(request->path, list_entry, &(listing){recursive, visit, user}, error);
}

static th_status remove_unfinished(const char *path, th_error *error)
{
    return unlink(path) == 0 || errno_is_absent() ? TH_OK : fail_at(error, "remove", path);
}

typedef struct sweeping {
    int32_t (*wanted)(void *user, const char *name);
    void *user;
} sweeping;

/* Follows no link, so it removes nothing outside the folder. */
static th_status sweep_entry(const level *folder, th_error *error)
{
    const sweeping *job = folder->job;
    const char *path = folder->path->text;
    struct stat facts;
    if (lstat(path, &facts) != 0)
        return errno_is_absent() ? TH_OK : fail_at(error, "look at", path);
    if (S_ISDIR(facts.st_mode)) {
        TH_TRY(walk_entry(folder, error));
        if (job->wanted(job->user, folder->relative))
            rmdir(path); /* which refuses unless it is empty */
        return TH_OK;
    }
    path_buffer target;
    if (temporary_parse(folder->relative, &target) && job->wanted(job->user, target.text))
        return remove_unfinished(path, error);
    return TH_OK;
}

th_status folder_sweep(void *store, const th_request *request,
                       int32_t (*wanted)(void *user, const char *name), void *user, th_error *error)
{
    (void)store;
    return walk_root(request->path, sweep_entry, &(sweeping){wanted, user}, error);
}

static th_status remove_if_rival(const level *folder, th_error *error)
{
    if (!temporary_is_rival(folder->job, folder->relative))
        return TH_OK;
    return remove_unfinished(folder->path->text, error);
}

th_status folder_remove_rivals(const char *temporary, th_error *error)
{
    path_buffer folder = path_folder(temporary);
    return walk_root(folder.text, remove_if_rival, temporary, error);
}
