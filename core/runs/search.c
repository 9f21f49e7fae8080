#include "runs/search.h"

#include "base/message.h"
#include "base/thread.h"
#include "config/url.h"

#define MOST_FOLDERS 100000

typedef struct folder {
    char *name; /* relative to the root; "" for that */
    bool is_link;
    listing entries;
} folder;

typedef struct search {
    storage *stores;
    const char *root;
    LIST(folder) folders; /* level by level */
    size_t level;         /* the first that is not yet listed */
} search;

static char *folder_url(const search *job, const folder *one)
{
    return *one->name ? url_join(job->root, one->name) : text_copy(job->root);
}

static th_status list_folder(void *user, int64_t index, int worker, th_error *error)
{
    (void)worker;
    const search *job = user;
    folder *one = &job->folders.items[job->level + (size_t)index];
    char *url = folder_url(job, one);
    th_status status = storage_list(job->stores, url, false, &one->entries, error);
    free(url);
    if (status != TH_DENIED || !*one->name)
        return status;
    message_warning("%s", error->message);
    return TH_OK;
}

static bool holds(const folder *one, const char *name)
{
    for (size_t i = 0; i < one->entries.count; i++)
        if (text_equal(one->entries.items[i].name, name))
            return true;
    return false;
}

static bool is_run(const folder *one)
{
    return holds(one, HEARTBEAT_FILE) ||
           (holds(one, CONFIG_FILE) &&
            (holds(one, ATTEMPTS_FOLDER "/") || holds(one, CHECKPOINTS_FOLDER "/") ||
             holds(one, SUMMARY_FILE)));
}

/* A run's other folders may hold runs: a sweep's, under the same name. */
static bool is_part_of_run(const char *name)
{
    static const char *const parts[] = {ATTEMPTS_FOLDER, CHECKPOINTS_FOLDER, ADAPTER_FOLDER,
                                        LOGS_FOLDER,     "metrics",          "tensorboard"};
    for (size_t i = 0; i < TH_COUNT(parts); i++)
        if (text_equal(name, parts[i]))
            return true;
    return false;
}

/* A link may be a run, but is not searched: it may lead in a circle. */
static void visit(search *job, size_t index, run_records *found)
{
    folder one = job->folders.items[index];
    const bool has_run = is_run(&one);
    if (has_run)
        records_add(found, job->stores, *one.name ? text_copy(one.name) : url_name(job->root),
                    folder_url(job, &one));
    for (size_t i = 0; i < one.entries.count && !one.is_link; i++) {
        const listed *inner = &one.entries.items[i];
        if (!(inner->object.flags & TH_OBJECT_FOLDER))
            continue;
        char *name = text_slice(inner->name, strlen(inner->name) - strlen("/"));
        if (url_name_is_safe(name) && !(has_run && is_part_of_run(name)))
            *list_add(&job->folders) =
                (folder){.name = text_format("%s%s%s", one.name, *one.name ? "/" : "", name),
                         .is_link = inner->object.flags & TH_OBJECT_LINK};
        free(name);
    }
    if (has_run)
        found->items[found->count - 1].files = one.entries;
    else
        listing_free(&one.entries);
    job->folders.items[index].entries = (listing){0};
}

static th_status walk(search *job, run_records *found, th_error *error)
{
    const int at_once = storage_parallel_objects(job->stores, job->root);
    for (size_t end; (end = job->folders.count) > job->level;) {
        if (end > MOST_FOLDERS)
            return th_fail(error, TH_INVALID,
                           "%s: holds more than %s folders; name the one that has the runs",
                           job->root, text_number(MOST_FOLDERS).text);
        TH_TRY(thread_run_tasks(at_once, (int64_t)(end - job->level), list_folder, job, error));
        if (!job->level && !job->folders.items->entries.count)
            return th_fail(error, TH_NOT_FOUND, "%s: not found, or empty", job->root);
        for (; job->level < end; job->level++)
            visit(job, job->level, found);
    }
    return TH_OK;
}

static int compare_names(const void *a, const void *b)
{
    return strverscmp(((const run_record *)a)->name, ((const run_record *)b)->name);
}

th_status search_runs(storage *stores, const char *url, run_records *found, th_error *error)
{
    search job = {.stores = stores, .root = url};
    list_add(&job.folders)->name = text_copy("");
    th_status status = walk(&job, found, error);
    for (size_t i = 0; i < job.folders.count; i++) {
        listing_free(&job.folders.items[i].entries);
        free(job.folders.items[i].name);
    }
    free(job.folders.items);
    if (found->count)
        qsort(found->items, found->count, sizeof *found->items, compare_names);
    return status;
}
