#include "checkpoint/layout.h"

#include "config/url.h"

#include <inttypes.h>

phrase checkpoint_name_text(checkpoint_name name)
{
    phrase result;
    snprintf(result.text, sizeof result.text, "ep%" PRId64 "-ba%" PRId64 "-a%" PRId64, name.epoch,
             name.step, name.attempt);
    return result;
}

bool checkpoint_name_parse(const char *path, checkpoint_name *name)
{
    static const char *const marks[] = {"ep", "-ba", "-a"};
    int64_t numbers[3] = {0};
    const char *rest = path;
    for (size_t i = 0; i < TH_COUNT(marks); i++)
        if (rest && (rest = text_after(rest, marks[i])))
            numbers[i] = strtoll(rest, (char **)&rest, 10);
    *name = (checkpoint_name){numbers[0], numbers[1], numbers[2]};
    rest = rest ? text_after(path, checkpoint_name_text(*name).text) : NULL;
    if (rest && strchr("/", *rest) && name->epoch >= 0 && name->step >= 0 && name->attempt > 0)
        return true;
    *name = (checkpoint_name){0};
    return false;
}

json_t *checkpoint_name_json(checkpoint_name name)
{
    return name.attempt ? json_string(checkpoint_name_text(name).text) : json_null();
}

static int compare_newest_first(const void *left, const void *right)
{
    checkpoint_name a = ((const found_checkpoint *)left)->name;
    checkpoint_name b = ((const found_checkpoint *)right)->name;
    if (a.step != b.step)
        return a.step < b.step ? 1 : -1;
    return (a.attempt < b.attempt) - (a.attempt > b.attempt);
}

th_status layout_find_checkpoints(storage *stores, const char *folder, found_checkpoints *found,
                                  th_error *error)
{
    listing entries = {0};
    th_status status = storage_list(stores, folder, true, &entries, error);
    for (size_t i = 0; i < entries.count; i++) {
        const char *file = strchr(entries.items[i].name, '/');
        checkpoint_name name;
        if (!file || !checkpoint_name_parse(entries.items[i].name, &name))
            continue;
        if (!found->count || !checkpoint_name_equal(found->items[found->count - 1].name, name))
            list_add(found)->name = name;
        found->items[found->count - 1].complete |= text_equal(file + 1, STATE_FILE);
    }
    listing_free(&entries);
    if (found->count)
        qsort(found->items, found->count, sizeof *found->items, compare_newest_first);
    return status;
}

char *layout_checkpoint_url(const char *folder, checkpoint_name name, const char *file)
{
    char *relative = text_format("%s%s%s", checkpoint_name_text(name).text, *file ? "/" : "", file);
    char *url = url_join(folder, relative);
    free(relative);
    return url;
}

char *layout_log_name(const char *prefix, int64_t attempt, int64_t piece, const char *suffix)
{
    return text_format("%sa%06" PRId64 "-%06" PRId64 "%s", prefix, attempt, piece, suffix);
}

int64_t layout_log_attempt(const char *name)
{
    const char *digits = "0123456789";
    for (const char *at = name; (at = strchr(at, 'a')); at++)
        if (strspn(at + 1, digits) == 6 && at[7] == '-' && strspn(at + 8, digits) == 6)
            return strtoll(at + 1, NULL, 10);
    return 0;
}

th_status layout_parse_json(const blob *content, const char *url, int newest, json_t **object,
                            th_error *error)
{
    json_t *parsed = json_loadb(content->data, content->object.bytes, 0, NULL);
    th_status status = TH_OK;
    if (!json_is_object(parsed))
        status = th_fail(error, TH_DAMAGED, "%s: is damaged: it is no JSON object", url);
    else if (json_member_number(parsed, "format") > newest)
        status = th_fail(error, TH_FAILED,
                         "%s: has format %g, and this trainhost reads up to %d; upgrade trainhost",
                         url, json_member_number(parsed, "format"), newest);
    if (status != TH_OK)
        json_decref(parsed);
    *object = status == TH_OK ? parsed : NULL;
    return status;
}

th_status layout_read_json(storage *stores, const char *folder, const char *name, json_t **object,
                           th_error *error)
{
    char *url = url_join(folder, name);
    blob content;
    *object = NULL;
    th_status status = storage_fetch(stores, url, MAX_JSON_BYTES, NULL, &content, error);
    if (status == TH_OK)
        status = layout_parse_json(&content, url, FORMAT_VERSION, object, error);
    free(content.data);
    free(url);
    return status;
}

th_status layout_write_text(storage *stores, const char *folder, const char *name, char *text,
                            uint32_t condition, const char *version, th_error *error)
{
    char *url = url_join(folder, name);
    th_status status = storage_put(stores, url, text, strlen(text), condition, version, error);
    free(url);
    free(text);
    return status;
}

th_status layout_stat(storage *stores, const char *folder, const char *name, th_object *object,
                      th_error *error)
{
    char *url = url_join(folder, name);
    th_status status = storage_stat(stores, url, object, error);
    free(url);
    return status;
}

th_status layout_remove(storage *stores, const char *folder, const char *name, th_error *error)
{
    char *url = url_join(folder, name);
    th_status status = storage_remove(stores, url, error);
    free(url);
    return status;
}
