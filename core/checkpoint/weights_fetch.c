/* Weights as people keep them: a safetensors file, an index of shards, or the folder of either. */
#include "checkpoint/weights.h"

#include "base/machine.h"
#include "config/url.h"

#define BYTE_ORDER_MARK "\xEF\xBB\xBF"

static th_status open_tensors(tensor_file *file, const blob *content, const char *url,
                              th_error *error)
{
    th_status status = safetensors_open(file, content->data, content->object.bytes, error);
    return status == TH_OK ? TH_OK : th_fail(error, status, "%s: %s", url, error->message);
}

/* Shards that become one file. */
typedef struct merger {
    weights *whole;
    storage *stores;
    uint64_t room; /* for further shards */
    size_t values; /* in their headers so far */
} merger;

/* Appends the tensors that the index expects of the shard: the keys of `names`. */
static th_status take_tensors(merger *job, const tensor_file *part, uint64_t most_bytes,
                              const json_t *names, const char *url, th_error *error)
{
    blob *content = &job->whole->content;
    tensor_file *file = &job->whole->file;
    if ((job->values += part->header_values) > MAX_HEADER_VALUES)
        return th_fail(error, TH_DAMAGED,
                       "%s: its shards' headers hold more than the %s values that they may have",
                       job->whole->url, text_number(MAX_HEADER_VALUES).text);
    char *larger = realloc(content->data, content->object.bytes + most_bytes);
    if (!larger)
        return th_fail(error, TH_NO_MEMORY, "no memory for %s", url);
    file->data = content->data = larger;
    if (!file->metadata)
        file->metadata = json_incref(part->metadata);
    const char *name;
    const json_t *ignored;
    json_object_foreach ((json_t *)names, name, ignored) {
        json_t *tensor = json_object_get(part->entries, name);
        if (!tensor)
            return th_fail(error, TH_DAMAGED,
                           "%s: lacks \"%s\", which the index puts there; fetch the index and its "
                           "shards from one revision",
                           url, text_excerpt(name).text);
        content->object.bytes += safetensors_move(part, tensor, larger, content->object.bytes);
        json_object_set(file->entries, name, tensor);
    }
    return TH_OK;
}

static th_status take_shard(merger *job, const char *name, const json_t *names, th_error *error)
{
    char *folder = url_parent(job->whole->url);
    char *url = url_join(folder, name);
    blob content;
    tensor_file part = {0};
    th_status status = storage_fetch(job->stores, url, job->room, NULL, &content, error);
    if (status == TH_NOT_FOUND)
        status = th_fail(error, TH_DAMAGED, "%s; it is a shard of %s, so fetch it too",
                         error->message, job->whole->url);
    if (status == TH_OK)
        status = open_tensors(&part, &content, url, error);
    if (status == TH_OK)
        status = take_tensors(job, &part, content.object.bytes, names, url, error);
    job->room -= content.object.bytes;
    safetensors_close(&part);
    free(content.data);
    free(url);
    free(folder);
    return status;
}

/* From {"weight_map": {TENSOR: SHARD}} to {SHARD: {TENSOR: null}}. */
static th_status read_index(const char *text, json_t *shards, th_error *error)
{
    if (strlen(text) > MAX_HEADER_BYTES || json_count_values(text, strlen(text)) > MAX_INDEX_VALUES)
        return th_fail(error, TH_DAMAGED,
                       "is JSON, but larger than an index of shards may be: %s, and %s values",
                       text_bytes(MAX_HEADER_BYTES).text, text_number(MAX_INDEX_VALUES).text);
    json_error_t fault;
    json_t *index = json_loads(text, JSON_REJECT_DUPLICATES, &fault);
    if (!index)
        return th_fail(error, TH_DAMAGED,
                       "is not a safetensors file, nor whole JSON: %s on line %d", fault.text,
                       fault.line);
    json_t *places = json_object_get(index, "weight_map");
    th_status status = json_object_size(places)
                           ? TH_OK
                           : th_fail(error, TH_DAMAGED,
                                     "is JSON, but has no \"weight_map\"; name a safetensors file, "
                                     "or the " WEIGHTS_INDEX " of its shards");
    const char *name;
    const json_t *place;
    json_object_foreach (places, name, place) {
        const char *file = json_is_string(place) ? json_string_value(place) : "";
        file += text_after(file, "./") ? 2 : 0;
        if (!url_name_is_safe(file)) {
            status =
                th_fail(error, TH_DAMAGED, "is damaged: it puts \"%s\" in no file of its folder",
                        text_excerpt(name).text);
            break;
        }
        if (!json_object_get(shards, file))
            json_object_set_new(shards, file, json_object());
        json_object_set_new(json_object_get(shards, file), name, json_null());
    }
    json_decref(index);
    return status;
}

/* `index` lies in the content, whose place the tensors take. */
static th_status merge_shards(weights *stored, storage *stores, const char *index, th_error *error)
{
    json_t *shards = json_object();
    th_status status = read_index(index, shards, error);
    if (status != TH_OK)
        th_error_set(error, "%s: %s", stored->url, error->message);
    stored->content.object.bytes = 0;
    stored->file.entries = json_object();
    merger job = {stored, stores, machine_memory() / 2, 0};
    const char *name;
    const json_t *names;
    json_object_foreach (shards, name, names)
        if (status == TH_OK)
            status = take_shard(&job, name, names, error);
    json_decref(shards);
    return status;
}

/* NULL unless it is a JSON object. A safetensors file may start with '{', but its length has zeros.
 */
static const char *find_json(const blob *content)
{
    const char *text = text_after(content->data, BYTE_ORDER_MARK);
    text = text ? text : content->data;
    bool is_text =
        strnlen(content->data, sizeof(uint64_t)) == MIN(content->object.bytes, sizeof(uint64_t));
    return is_text && text[strspn(text, " \t\r\n")] == '{' ? text : NULL;
}

static th_status fetch_file(weights *stored, storage *stores, const char *url,
                            const uint32_t *crc32c, th_error *error)
{
    *stored = (weights){.url = text_copy(url)};
    TH_TRY(storage_fetch(stores, url, machine_memory() / 2, crc32c, &stored->content, error));
    const char *index = find_json(&stored->content);
    return index ? merge_shards(stored, stores, index, error)
                 : open_tensors(&stored->file, &stored->content, url, error);
}

th_status weights_fetch_from_folder(weights *stored, storage *stores, const char *folder,
                                    th_error *error)
{
    static const char *const names[] = {WEIGHTS_FILE, WEIGHTS_INDEX};
    th_status status = TH_NOT_FOUND;
    for (size_t i = 0; i < TH_COUNT(names) && status == TH_NOT_FOUND; i++) {
        char *url = url_join(folder, names[i]);
        th_error cause;
        weights_close(stored);
        status = fetch_file(stored, stores, url, NULL, &cause);
        if (status != TH_OK && status != TH_NOT_FOUND)
            *error = cause;
        free(url);
    }
    if (status == TH_NOT_FOUND)
        th_error_set(error, "%s, and no " WEIGHTS_FILE " or " WEIGHTS_INDEX " is below it",
                     error->message);
    return status;
}

th_status weights_fetch(weights *stored, storage *stores, const char *url, const uint32_t *crc32c,
                        th_error *error)
{
    th_status status = fetch_file(stored, stores, url, crc32c, error);
    char *name = url_name(url);
    bool may_be_folder = !text_ends_with(name, ".safetensors") && !text_ends_with(name, ".json");
    free(name);
    if (status != TH_NOT_FOUND || !may_be_folder)
        return status;
    return weights_fetch_from_folder(stored, stores, url, error);
}

void weights_close(weights *stored)
{
    safetensors_close(&stored->file);
    free(stored->content.data);
    free(stored->url);
    *stored = (weights){0};
}
