#include "shard_search.h"

#include <fnmatch.h>

#include "braces.h"
#include "json_file.h"
#include "location.h"

#define INDEX_SUFFIXES ".json;.json.gz"

typedef struct selection {
    const shard_search *search;
    shard_list *list;
    const char *folder;
    const char *glob;           /* NULL for all that look like shards */
    string_list *split_folders; /* gets the folders that are named as splits; may be NULL */
} selection;

static th_status select_entry(void *user, const char *name, const th_object *object,
                              th_error *error)
{
    const selection *wanted = user;
    if ((object->flags & TH_OBJECT_FOLDER) && wanted->split_folders && split_of_folder(name))
        return strings_add(wanted->split_folders, error, "%s", name);
    if ((object->flags & TH_OBJECT_FOLDER) || *name == '.' || strstr(name, "/.") ||
        (string_ends_with(name, INDEX_SUFFIXES) && !wanted->search->takes_json))
        return TH_OK;
    const char *glob = wanted->glob;
    if (glob ? fnmatch(glob, name, strstr(glob, "**") ? 0 : FNM_PATHNAME) != 0
             : !wanted->search->is_shard(name))
        return TH_OK;
    char *url;
    TH_TRY(location_join(wanted->folder, name, &url, error));
    th_status status = shard_list_add(wanted->list, url, error);
    free(url);
    return status;
}

/* Adds nothing where the item holds no wildcard. */
static th_status add_glob(const shard_search *search, const char *item, shard_list *list,
                          th_error *error)
{
    const char *scheme = strstr(item, "://");
    const char *path = scheme ? strchrnul(scheme + 3, '/') : item;
    const char *glob = path + strcspn(path, "*?[");
    if (glob >= item + location_path_bytes(item))
        return TH_OK;
    while (glob > item && glob[-1] != '/')
        glob--;
    char *folder;
    TH_TRY(string_format(&folder, error, "%.*s", (int)(glob - item), item));
    th_status status = search->io->list(search->io, *folder ? folder : "./",
                                        strchr(glob, '/') || strstr(glob, "**"), select_entry,
                                        &(selection){search, list, folder, glob, NULL}, error);
    free(folder);
    /* Where nothing can be listed, a wildcard may still be part of an object's name. */
    th_object object = {.size = sizeof object};
    th_error ignored;
    if ((status == TH_DENIED || status == TH_UNSUPPORTED) &&
        search->io->stat(search->io, item, &object, &ignored) == TH_OK)
        return TH_OK;
    return status;
}

/* Adds nothing where the folder has no index, hides that it has none, or has a foreign one. */
static th_status add_folder_index(const shard_search *search, const char *folder, shard_list *list,
                                  th_error *error)
{
    if (!search->use_index)
        return TH_OK;
    char *url;
    TH_TRY(location_join(folder, INDEX_NAME, &url, error));
    th_status status = shard_list_add_index(list, search->io, url, error);
    free(url);
    if (status == TH_OK || status == TH_NOT_FOUND || status == TH_DENIED ||
        status == TH_UNSUPPORTED)
        return TH_OK;
    return th_fail(error, status, "%s; %s", error->message,
                   status == TH_DAMAGED ? "remove it, or set `use_index = false`"
                                        : "with `use_index = false` it is not looked for");
}

static th_status add_own_shards(const selection *wanted, th_error *error)
{
    const shard_search *search = wanted->search;
    int64_t before = wanted->list->urls.count;
    TH_TRY(add_folder_index(search, wanted->folder, wanted->list, error));
    if (wanted->list->urls.count > before)
        return TH_OK;
    return search->io->list(search->io, wanted->folder, 0, select_entry, (void *)wanted, error);
}

/* Adds the shards of the folders, of those `names`, that hold the picker's split. */
static th_status add_split_folders(const shard_search *search, const char *parent,
                                   const string_list *names, shard_list *list, th_error *error)
{
    unsigned wants = split_picker_wants(search->picker), fitting = 0;
    for (int64_t index = 0; index < names->count; index++)
        fitting |= split_of_folder(names->items[index]) & wants;
    for (int64_t index = 0; index < names->count; index++) {
        if (wants != SPLIT_ALL && split_of_folder(names->items[index]) != (fitting & -fitting))
            continue;
        char *folder;
        TH_TRY(location_join(parent, names->items[index], &folder, error));
        th_status status = add_own_shards(&(selection){search, list, folder, NULL, NULL}, error);
        free(folder);
        TH_TRY(status);
    }
    return TH_OK;
}

static th_status add_folder(const shard_search *search, const char *folder, shard_list *list,
                            th_error *error)
{
    int64_t before = list->urls.count;
    string_list names = {0};
    th_status status = add_own_shards(&(selection){search, list, folder, NULL, &names}, error);
    if (status == TH_OK && list->urls.count == before)
        status = add_split_folders(search, folder, &names, list, error);
    strings_free(&names);
    TH_TRY(status);
    if (list->urls.count == before)
        return th_fail(error, TH_NOT_FOUND,
                       "%s: no shards found; `source` is a shard, a brace pattern, a glob, a "
                       "folder of shards or an index%s",
                       folder, strchr(folder, '[') ? "; in a glob, write [[] for a literal [" : "");
    return TH_OK;
}

/* `*is_object` spares a pattern's later items the question whether they are folders. */
static th_status add_item(const shard_search *search, const char *item, bool *is_object,
                          shard_list *list, th_error *error)
{
    int64_t before = list->urls.count;
    if (location_ends_with(item, INDEX_SUFFIXES) && !search->takes_json)
        return shard_list_add_index(list, search->io, item, error);
    TH_TRY(add_glob(search, item, list, error));
    if (list->urls.count > before)
        return TH_OK;
    if (location_ends_with(item, "/"))
        return add_folder(search, item, list, error);
    if (!*is_object) {
        th_object object = {.size = sizeof object};
        th_error refusal;
        th_status status = search->io->stat(search->io, item, &object, &refusal);
        /* A bucket that hides its listing denies what is no object. */
        if ((status == TH_NOT_FOUND || status == TH_DENIED) &&
            add_folder(search, item, list, error) == TH_OK)
            return TH_OK;
        bool means_object = search->is_shard(item) && !strpbrk(item, "*[");
        if (status != TH_OK && (status != TH_NOT_FOUND || means_object))
            *error = refusal;
        TH_TRY(status);
    }
    *is_object = true;
    return shard_list_add(list, item, error);
}

/* A signed URL is good for one object only, so nothing is looked for beside it. */
static th_status complete_from_index(const shard_search *search, shard_list *list, int64_t first,
                                     th_error *error)
{
    const char *url = first < list->urls.count ? list->urls.items[first] : NULL;
    if (!url || shard_list_facts(list, first)->samples >= 0 || url[location_path_bytes(url)])
        return TH_OK;
    char *folder;
    TH_TRY(location_parent(url, &folder, error));
    shard_list index = {0};
    th_status status = add_folder_index(search, folder, &index, error);
    if (status == TH_OK)
        status = shard_list_complete(list, first, &index, error);
    shard_list_free(&index);
    free(folder);
    return status;
}

static th_status refuse_command(const char *command, th_error *error)
{
    const char *url = strstr(command, "://");
    while (url && url > command && !strchr(" '\":", url[-1]))
        url--;
    const char *remedy = url ? url : "the shards' path or URL";
    return th_fail(error, TH_INVALID, "%s: no shell command is run; set `source` to %.*s", command,
                   (int)strcspn(remedy, url ? " '\"" : ""), remedy);
}

static th_status add_pattern(const shard_search *search, const char *pattern, shard_list *list,
                             th_error *error)
{
    if (strncmp(pattern, "pipe:", 5) == 0)
        return refuse_command(pattern, error);
    int64_t first = list->urls.count;
    string_list items = {0};
    bool is_object = false;
    th_status status = braces_expand(pattern, MOST_SHARDS, &items, error);
    for (int64_t index = 0; index < items.count && status == TH_OK; index++) {
        int64_t before = list->urls.count;
        status = add_item(search, items.items[index], &is_object, list, error);
        /* Each item by itself, since splits that a pattern spells out are meant. */
        if (status == TH_OK && list->urls.count > before + 1 &&
            !split_picker_insists(search->picker))
            status = shard_list_pick(list, before, search->picker, items.items[index], error);
    }
    strings_free(&items);
    return status == TH_OK ? complete_from_index(search, list, first, error) : status;
}

/* The next "::" outside an IPv6 address, or the text's end. */
static const char *find_separator(const char *at)
{
    for (; *at && strncmp(at, "::", 2) != 0; at++)
        if (strncmp(at, "://[", 4) == 0 && strchr(at, ']'))
            at = strchr(at, ']');
    return at;
}

th_status shard_search_run(const shard_search *search, const char *source, shard_list *list,
                           th_error *error)
{
    for (const char *at = source; *at; at += *at ? 2 : 0) {
        const char *start = at + strspn(at, " ");
        at = find_separator(start);
        int bytes = (int)(at - start);
        while (bytes > 0 && start[bytes - 1] == ' ')
            bytes--;
        char *pattern;
        TH_TRY(string_format(&pattern, error, "%.*s", bytes, start));
        th_status status = add_pattern(search, pattern, list, error);
        free(pattern);
        TH_TRY(status);
    }
    if (split_picker_insists(search->picker))
        TH_TRY(shard_list_pick(list, 0, search->picker, source, error));
    return list->urls.count > 0 ? TH_OK
                                : th_fail(error, TH_NOT_FOUND, "%s: names no shards", source);
}
