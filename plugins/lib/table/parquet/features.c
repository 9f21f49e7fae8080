#include <internal/json_weight.h>
#include <jansson.h>

#include "layout.h"

#define MOST_WEIGHT (UINT64_C(256) << 20)

/* A list's feature is in brackets, or under "feature". */
static const json_t *unwrap(const json_t *feature)
{
    while (json_is_array(feature) || json_object_get(feature, "feature"))
        feature = json_is_array(feature) ? json_array_get(feature, 0)
                                         : json_object_get(feature, "feature");
    return feature;
}

th_status features_read(table *file, cursor json, th_error *error)
{
    const char *text = (const char *)json.at;
    json_t *root =
        json_weight(text, json.left) <= MOST_WEIGHT ? json_loadb(text, json.left, 0, NULL) : NULL;
    const json_t *features = json_object_get(json_object_get(root, "info"), "features");
    th_status status = TH_OK;
    for (uint32_t column = 0; column < file->query->column_count; column++) {
        const char *name = file->facts.names[column];
        const json_t *names =
            json_object_get(unwrap(name ? json_object_get(features, name) : NULL), "names");
        for (size_t index = 0; index < json_array_size(names) && status == TH_OK; index++) {
            const char *class_name = json_string_value(json_array_get(names, index));
            status = strings_add(&file->facts.class_names[column], error, "%s",
                                 class_name ? class_name : "");
        }
    }
    json_decref(root);
    return status;
}
