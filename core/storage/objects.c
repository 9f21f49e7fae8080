/* The operations that are one call of a store. */
#include "config/url.h"
#include "storage/instance.h"

#define MOST_LISTED 20000000

th_status storage_check_writable(storage *stores, const char *url, th_error *error)
{
    call operation;
    th_status status = call_begin(&operation, stores, url, true, error);
    if (status == TH_OK)
        status = call_need(&operation, operation.table->put != NULL, "write", error);
    return call_end(&operation, status, error);
}

static th_status try_stat(const call *operation, th_object *object, th_error *error)
{
    *object = (th_object){.size = sizeof *object};
    th_status status =
        operation->table->stat(operation->store->state, &operation->request, object, error);
    object->version[sizeof object->version - 1] = 0;
    return status;
}

th_status storage_stat(storage *stores, const char *url, th_object *object, th_error *error)
{
    call operation;
    th_status status = call_begin(&operation, stores, url, false, error);
    if (status == TH_OK)
        CALL_WITH_RETRIES(&operation, status, try_stat(&operation, object, error), error);
    return call_end(&operation, status, error);
}

void listing_free(listing *entries)
{
    for (size_t i = 0; i < entries->count; i++)
        free(entries->items[i].name);
    free(entries->items);
    *entries = (listing){0};
}

typedef struct gathering {
    const survey_rules *rules;
    listing *entries;
} gathering;

static th_status add_listed(void *user, const char *name, const th_object *theirs, th_error *error)
{
    const survey_rules *rules = ((gathering *)user)->rules;
    listing *entries = ((gathering *)user)->entries;
    th_object object;
    module_copy_struct(&object, sizeof object, theirs);
    if ((object.flags & TH_OBJECT_BROKEN_LINK) && !rules->with_broken_links)
        return TH_OK;
    bool is_folder = object.flags & TH_OBJECT_FOLDER;
    size_t most = rules->glance ? rules->glance : MOST_LISTED;
    if (entries->count == most)
        return th_fail(error, TH_FAILED, "holds more than %s objects",
                       text_number((int64_t)most).text);
    if (rules->glance && !is_folder && !*object.version)
        return th_fail(error, TH_UNSUPPORTED, "is listed without versions");
    bool needs_slash = is_folder && !text_ends_with(name, "/");
    *list_add(entries) = (listed){text_format("%s%s", name, needs_slash ? "/" : ""), object};
    if (rules->wait)
        rules->wait->done = (int64_t)entries->count;
    return TH_OK;
}

static th_status try_list(const call *operation, gathering *job, th_error *error)
{
    listing_free(job->entries);
    return operation->table->list(operation->store->state, &operation->request,
                                  job->rules->recursive, add_listed, job, error);
}

static int compare_listed(const void *a, const void *b)
{
    return strcmp(((const listed *)a)->name, ((const listed *)b)->name);
}

/* A store may visit a folder once for each object in it. */
static void sort_listing(listing *entries)
{
    qsort(entries->items, entries->count, sizeof *entries->items, compare_listed);
    size_t kept = 1;
    for (size_t i = 1; i < entries->count; i++)
        if (text_equal(entries->items[i].name, entries->items[kept - 1].name))
            free(entries->items[i].name);
        else
            entries->items[kept++] = entries->items[i];
    entries->count = kept;
}

th_status storage_list(storage *stores, const char *folder, bool recursive, listing *entries,
                       th_error *error)
{
    return storage_survey(stores, folder, &(survey_rules){.recursive = recursive}, entries, error);
}

th_status storage_survey(storage *stores, const char *folder, const survey_rules *rules,
                         listing *entries, th_error *error)
{
    TH_TRY(url_check(folder, error));
    gathering job = {rules, entries};
    char *url = url_join(folder, "");
    call operation;
    th_status status = call_begin(&operation, stores, url, false, error);
    if (status == TH_OK)
        status = call_need(&operation, operation.table->list != NULL, "list a folder", error);
    if (status == TH_OK && rules->glance)
        status = try_list(&operation, &job, error);
    else if (status == TH_OK)
        CALL_WITH_RETRIES(&operation, status, try_list(&operation, &job, error), error);
    if (entries->count)
        sort_listing(entries);
    status = call_end(&operation, status, error);
    free(url);
    return status;
}

int storage_parallel_objects(storage *stores, const char *url)
{
    instance *store;
    th_error ignored;
    return instance_open(stores, url, &store, &ignored) == TH_OK
               ? (int)store->traits.parallel_objects
               : 1;
}

th_status storage_remove(storage *stores, const char *url, th_error *error)
{
    call operation;
    th_status status = call_begin(&operation, stores, url, true, error);
    if (status == TH_OK)
        status = call_need(&operation, operation.table->remove != NULL, "remove", error);
    if (status == TH_OK)
        CALL_WITH_RETRIES(
            &operation, status,
            operation.table->remove(operation.store->state, &operation.request, error), error);
    return call_end(&operation, status, error);
}

th_status storage_append(storage *stores, const char *url, uint64_t offset, const void *data,
                         uint64_t bytes, th_error *error)
{
    call operation;
    th_status status = call_begin(&operation, stores, url, true, error);
    if (status == TH_OK)
        status = call_need(&operation, operation.table->append != NULL, "append", error);
    if (status == TH_OK)
        CALL_WITH_RETRIES(&operation, status,
                          operation.table->append(operation.store->state, &operation.request,
                                                  offset, data, bytes, error),
                          error);
    return call_end(&operation, status, error);
}

th_status storage_sweep(storage *stores, const char *folder,
                        int32_t (*wanted)(void *user, const char *name), void *user,
                        th_error *error)
{
    char *url = url_join(folder, "");
    call operation;
    th_status status = call_begin(&operation, stores, url, true, error);
    if (status == TH_OK && operation.table->sweep)
        CALL_WITH_RETRIES(
            &operation, status,
            operation.table->sweep(operation.store->state, &operation.request, wanted, user, error),
            error);
    status = call_end(&operation, status, error);
    free(url);
    return status;
}
