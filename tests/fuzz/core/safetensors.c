#include "checkpoint/safetensors.h"

#include "fuzz.h"

/* With what Jansson makes of the whole list. */
static void compare_names(const char *listed)
{
    pool memory = {0};
    text_list names = json_parse_texts(listed, &memory);
    json_t *list = json_loads(listed, JSON_DISABLE_EOF_CHECK, NULL);
    REQUIRE(!names.count || names.count == json_array_size(list));
    for (size_t i = 0; i < names.count; i++)
        REQUIRE(text_equal(names.items[i], json_string_value(json_array_get(list, i))));
    json_decref(list);
    pool_free(&memory);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t bytes)
{
    tensor_file file = {0};
    th_error error;
    const char *whole = (const char *)data;
    const size_t head_bytes = safetensors_head_bytes(whole, bytes);
    char *head = memcpy(malloc(MAX(head_bytes, 1)), whole, head_bytes);
    if (safetensors_open(&file, head, bytes, &error) == TH_OK) {
        const char *name;
        json_t *entry;
        json_object_foreach (file.entries, name, entry) {
            th_shape shape = safetensors_shape(entry);
            if (!shape.type)
                continue;
            REQUIRE(th_shape_count(&shape) <= (int64_t)bytes);
            void *values = malloc(th_shape_bytes(&shape));
            safetensors_convert(entry, whole + file.data_start + safetensors_start(entry),
                                th_shape_count(&shape), shape.type, values);
            free(values);
        }
    }
    const char *listed = json_member_text(file.metadata, "class_names");
    if (listed)
        compare_names(listed);
    safetensors_close(&file);
    free(head);
    return 0;
}
