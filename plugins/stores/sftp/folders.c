#include "folders.h"

#include <string.h>

#include "objects.h"

enum {
    DEEPEST_LEVEL = 100,
};

th_status folder_sync_entry(sftp_session *session, const char *path, th_error *error)
{
    if (!session->offers[EXTENSION_FSYNC])
        return TH_OK;
    path_buffer parent = path_folder(path);
    remote_handle folder;
    th_status status = remote_open(session, parent.text, OPEN_READ, &folder, error);
    if (status == TH_OK) {
        status = remote_sync(&folder, error);
        remote_drop(&folder);
    }
    return status == TH_RETRY ? status : TH_OK;
}

static th_status make_folder(sftp_session *session, const char *path, th_error *error)
{
    remote_facts facts;
    th_status status = remote_make_folder(session, path, error);
    if (status == TH_OK)
        return folder_sync_entry(session, path, error);
    th_status found = remote_stat(session, path, &facts, &(th_error){0});
    if (found != TH_OK)
        return found == TH_RETRY ? found : status;
    if (facts.kind != REMOTE_FOLDER)
        return th_fail(error, TH_FAILED, "\"%.900s\" is a file, not a folder", path);
    return TH_OK;
}

/* Climbs to the deepest folder that exists or can be made, and makes the rest on the way back. */
static th_status make_folders(sftp_session *session, path_buffer folder, th_error *error)
{
    char *const start = folder.text, *const end = strchr(start, '\0');
    char *cut;
    th_status status;
    while ((status = make_folder(session, start, error)) == TH_NOT_FOUND &&
           (cut = strrchr(start, '/')) && cut > start)
        *cut = '\0';
    while (status == TH_OK && (cut = strchr(start, '\0')) < end) {
        *cut = '/';
        status = make_folder(session, start, error);
    }
    return status;
}

th_status folder_create_file(sftp_session *session, const char *path, uint32_t flags,
                             remote_handle *file, th_error *error)
{
    /* More than two rounds, for a sweep may take a folder while it is still empty. */
    for (int round = 0; round < 4; round++) {
        th_status status = remote_open(session, path, flags | OPEN_CREATE, file, error);
        if (status != TH_NOT_FOUND)
            return status;
        status = make_folders(session, path_folder(path), error);
        if (status != TH_OK && status != TH_NOT_FOUND)
            return status;
    }
    return th_fail(error, TH_FAILED, "cannot make its folder: the server says that it is missing");
}

/* A folder being walked. */
typedef struct level level;
struct level {
    const level *parent;
    int depth;
    sftp_session *session;
    size_t root_length; /* of the part of a path that is not below the walk's root */
    const char *real;   /* in a recursive listing: the folder's path without links */
    th_status (*take)(const level *folder, const char *path, remote_facts facts, th_error *error);
    const void *job;
};

static const char *separator_after(const char *path)
{
    return *path_name(path) ? "/" : "";
}

static th_status walk(const level *folder, const char *path, th_error *error)
{
    if (folder->depth > DEEPEST_LEVEL)
        return th_fail(error, TH_FAILED, "holds folders more than %d deep", DEEPEST_LEVEL);
    remote_listing found = {0};
    th_status status = remote_list(folder->session, path, &found, error);
    bool missing = status == TH_NOT_FOUND;
    for (size_t index = 0; status == TH_OK && index < found.count; index++) {
        const remote_entry *entry = &found.entries[index];
        path_buffer below;
        status = path_format(&below, error, "%s%s%s", path, separator_after(path), entry->name);
        if (status == TH_OK)
            status = folder->take(folder, below.text, entry->facts, error);
    }
    remote_listing_release(&found);
    return missing ? TH_OK : status;
}

static th_status walk_root(level root, const char *path, th_error *error)
{
    root.root_length = strlen(path) + strlen(separator_after(path));
    return walk(&root, path, error);
}

static th_status walk_below(const level *folder, const char *path, const char *real,
                            th_error *error)
{
    level below = *folder;
    below.parent = folder;
    below.depth++;
    below.real = real;
    return walk(&below, path, error);
}

typedef struct listing {
    bool recursive;
    th_visit visit;
    void *user;
} listing;

static th_status list_below(const level *folder, const char *path, bool linked, th_error *error)
{
    path_buffer real;
    if (linked)
        TH_TRY(remote_resolve(folder->session, path, &real, error));
    else
        TH_TRY(path_format(&real, error, "%s%s%s", folder->real, separator_after(folder->real),
                           path_name(path)));
    for (const level *above = folder; above; above = above->parent)
        if (strcmp(above->real, real.text) == 0)
            return TH_OK;
    return walk_below(folder, path, real.text, error);
}

/* Gives no versions, for each would cost a read. */
static th_status list_entry(const level *folder, const char *path, remote_facts facts,
                            th_error *error)
{
    const listing *job = folder->job;
    if (temporary_parse(path, NULL) || object_is_aside(path_name(path)))
        return TH_OK;
    bool linked = facts.kind == REMOTE_LINK;
    th_status status = linked ? remote_stat(folder->session, path, &facts, error) : TH_OK;
    if (status != TH_NOT_FOUND)
        TH_TRY(status);

    th_object object = {.size = sizeof object};
    if (status == TH_NOT_FOUND)
        object.flags = TH_OBJECT_BROKEN_LINK;
    else if (facts.kind == REMOTE_FILE)
        object.bytes = facts.bytes;
    else if (facts.kind != REMOTE_FOLDER)
        return TH_OK;
    else if (job->recursive)
        return list_below(folder, path, linked, error);
    else
        object.flags = TH_OBJECT_FOLDER | (linked ? TH_OBJECT_LINK : 0);
    return job->visit(job->user, path + folder->root_length, &object, error);
}

static th_status list_on(const lease *call, void *job, th_error *error)
{
    path_buffer real = {""};
    if (((const listing *)job)->recursive) {
        th_status status = remote_resolve(call->session, call->path, &real, error);
        if (status != TH_OK)
            return status == TH_NOT_FOUND ? TH_OK : status;
    }
    level root = {.session = call->session, .real = real.text, .take = list_entry, .job = job};
    return walk_root(root, call->path, error);
}

th_status folder_list(void *store, const th_request *request, uint32_t recursive, th_visit visit,
                      void *user, th_error *error)
{
    return pool_run(store, request, list_on, &(listing){recursive, visit, user}, error);
}

typedef struct sweeping {
    int32_t (*wanted)(void *user, const char *name);
    void *user;
} sweeping;

/* Follows no link, so it removes nothing outside the folder. */
static th_status sweep_entry(const level *folder, const char *path, remote_facts facts,
                             th_error *error)
{
    const sweeping *job = folder->job;
    const char *relative = path + folder->root_length;
    if (facts.kind == REMOTE_FOLDER) {
        TH_TRY(walk_below(folder, path, NULL, error));
        if (job->wanted(job->user, relative) &&
            remote_remove_folder(folder->session, path, error) == TH_RETRY)
            return TH_RETRY; /* any other failure is likely one that is not empty */
        return TH_OK;
    }
    path_buffer target;
    if (temporary_parse(relative, &target) && job->wanted(job->user, target.text))
        return remote_remove(folder->session, path, error);
    return TH_OK;
}

static th_status sweep_on(const lease *call, void *job, th_error *error)
{
    level root = {.session = call->session, .take = sweep_entry, .job = job};
    return walk_root(root, call->path, error);
}

th_status folder_sweep(void *store, const th_request *request,
                       int32_t (*wanted)(void *user, const char *name), void *user, th_error *error)
{
    return pool_run(store, request, sweep_on, &(sweeping){wanted, user}, error);
}

static th_status remove_if_rival(const level *folder, const char *path, remote_facts facts,
                                 th_error *error)
{
    (void)facts;
    if (!temporary_is_rival(folder->job, path_name(path)))
        return TH_OK;
    return remote_remove(folder->session, path, error);
}

th_status folder_remove_rivals(sftp_session *session, const char *temporary, th_error *error)
{
    path_buffer folder = path_folder(temporary);
    level root = {.session = session, .take = remove_if_rival, .job = temporary};
    return walk_root(root, folder.text, error);
}
