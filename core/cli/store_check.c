/* trainhost store check: tries each operation that a run needs, on an object of its own. */
#include "base/message.h"
#include "base/nonce.h"
#include "commands.h"
#include "config/url.h"

#define PARTS_BYTES (9 * MIB) /* enough for an upload in parts */

typedef struct probe {
    storage *stores;
    const char *folder;
    char *name;
    char *url;
} probe;

static th_status expect_content(const probe *trial, const void *data, uint64_t bytes,
                                th_error *error)
{
    blob found;
    TH_TRY(storage_fetch(trial->stores, trial->url, PARTS_BYTES, NULL, &found, error));
    bool same = found.object.bytes == bytes && memcmp(found.data, data, bytes) == 0;
    free(found.data);
    return same ? TH_OK
                : th_fail(error, TH_FAILED, "%s: reads back as other bytes; is a cache in between?",
                          trial->url);
}

/* The write must be refused. */
static th_status expect_conflict(const probe *trial, uint32_t condition, const char *version,
                                 th_error *error)
{
    th_status status =
        storage_put(trial->stores, trial->url, "wrong", 5, condition, version, error);
    if (status == TH_OK)
        return th_fail(
            error, TH_FAILED,
            "%s: the server ignores conditions on writes, so two starts of one run could "
            "overwrite each other; upgrade it, or use another store for the output",
            trial->url);
    return status == TH_CONFLICT ? TH_OK : status;
}

static th_status try_absence(const probe *trial, th_error *error)
{
    th_object object;
    th_status status = storage_stat(trial->stores, trial->url, &object, error);
    if (status == TH_OK)
        return th_fail(error, TH_FAILED, "%s: is reported although it does not exist", trial->url);
    return status == TH_NOT_FOUND ? TH_OK : status;
}

static th_status try_create(const probe *trial, th_error *error)
{
    TH_TRY(storage_put(trial->stores, trial->url, "first", 5, TH_WRITE_IF_ABSENT, NULL, error));
    return expect_conflict(trial, TH_WRITE_IF_ABSENT, NULL, error);
}

static th_status try_read(const probe *trial, th_error *error)
{
    return expect_content(trial, "first", 5, error);
}

static th_status try_list(const probe *trial, th_error *error)
{
    listing entries = {0};
    th_status status = storage_list(trial->stores, trial->folder, false, &entries, error);
    bool found = false;
    for (size_t i = 0; i < entries.count; i++)
        found |= text_equal(entries.items[i].name, trial->name);
    listing_free(&entries);
    if (status == TH_OK && !found)
        return th_fail(error, TH_FAILED, "%s: is missing from its folder's listing", trial->url);
    return status;
}

static th_status try_replace(const probe *trial, th_error *error)
{
    th_object old;
    TH_TRY(storage_stat(trial->stores, trial->url, &old, error));
    TH_TRY(storage_put(trial->stores, trial->url, "second", 6, TH_WRITE_IF_VERSION, old.version,
                       error));
    TH_TRY(expect_conflict(trial, TH_WRITE_IF_VERSION, old.version, error));
    return expect_content(trial, "second", 6, error);
}

static th_status try_parts(const probe *trial, th_error *error)
{
    unsigned char *data = memory_new(PARTS_BYTES);
    for (size_t i = 0; i < PARTS_BYTES; i++)
        data[i] = (unsigned char)(i % 251);
    th_status status =
        storage_put(trial->stores, trial->url, data, PARTS_BYTES, TH_WRITE_ALWAYS, NULL, error);
    if (status == TH_OK)
        status = expect_content(trial, data, PARTS_BYTES, error);
    free(data);
    return status;
}

static th_status try_remove(const probe *trial, th_error *error)
{
    TH_TRY(storage_remove(trial->stores, trial->url, error));
    return try_absence(trial, error);
}

static th_status report(const char *operation, th_status status)
{
    message_result("%-6s %s", status == TH_OK ? "ok" : "FAILED", operation);
    return status;
}

static th_status check_folder(storage *stores, const char *folder, th_error *error)
{
    static const struct {
        const char *name;
        th_status (*run)(const probe *trial, th_error *error);
    } steps[] = {
        {"look up a missing object", try_absence},
        {"write, only if absent", try_create},
        {"read", try_read},
        {"list", try_list},
        {"replace, only if unchanged", try_replace},
        {"write and read in parts", try_parts},
        {"remove", try_remove},
    };
    probe trial = {stores, folder, text_format("trainhost-check-%s", nonce_new().text), NULL};
    trial.url = url_join(folder, trial.name);
    th_status status = TH_OK;
    size_t step = 0;
    for (; step < TH_COUNT(steps) && status == TH_OK; step++)
        status = report(steps[step].name, steps[step].run(&trial, error));
    th_error ignored;
    if (status != TH_OK && status != TH_RETRY && step > 1)
        storage_remove(stores, trial.url, &ignored);
    free(trial.url);
    free(trial.name);
    return status;
}

th_status store_check(storage *stores, const char *url, th_error *error)
{
    TH_TRY(url_check(url, error));
    message_result("%s", url);
    th_object object;
    th_status status =
        text_ends_with(url, "/") ? TH_NOT_FOUND : storage_stat(stores, url, &object, error);
    if (status == TH_NOT_FOUND) {
        th_error refusal;
        if (text_ends_with(url, "/") ||
            storage_check_writable(stores, url, &refusal) != TH_UNSUPPORTED)
            return check_folder(stores, url, error);
    }
    TH_TRY(report("look up", status));
    char beginning[KIB];
    return report("read", storage_read(stores, url, &object, 0, MIN(object.bytes, sizeof beginning),
                                       beginning, error));
}
