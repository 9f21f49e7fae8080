#include "index_file.h"

#include <inttypes.h>

json_t *index_file_new(void)
{
    return json_pack("{ss si s[]}", "__kind__", "wids-shard-index-v1", "wids_version", 1,
                     "shardlist");
}

json_t *index_file_entry(const char *name, int64_t samples, uint64_t bytes, uint32_t crc32c)
{
    return json_pack("{so sI sI so}", "url", json_name(name), "nsamples", (json_int_t)samples,
                     "filesize", (json_int_t)bytes, "crc32c", json_sprintf("%08" PRIx32, crc32c));
}

int64_t index_file_count_classes(const source_record *record)
{
    if (record->target_kind != TH_TARGET_CLASSES)
        return 0;
    const th_array *target = &record->target->array;
    if (target->shape.type == TH_FLOAT32) /* their probabilities */
        return target->shape.dims[0];
    int64_t highest = -1;
    for (int64_t i = th_shape_count(&target->shape); i-- > 0;)
        highest = MAX(highest, ((const int64_t *)target->data)[i]);
    return MIN(highest, INT32_MAX - 1) + 1;
}

void index_file_set_classes(json_t *index, const th_dataset_info *info, int64_t counted)
{
    json_object_set_new(index, "classes", json_integer(info->classes ? info->classes : counted));
    if (info->is_text)
        json_object_set_new(index, "is_text", json_true());
    if (!info->class_names)
        return;
    json_t *names = json_array();
    for (int64_t i = 0; i < info->classes; i++)
        json_array_append_new(names, json_name(info->class_names[i]));
    json_object_set_new(index, "class_names", names);
}

th_status index_file_write(storage *stores, const char *url, json_t *index, uint32_t condition,
                           th_error *error)
{
    char *text = json_take_text(json_incref(index), JSON_INDENT(1));
    th_status status = storage_put(stores, url, text, strlen(text), condition, NULL, error);
    free(text);
    return status;
}
