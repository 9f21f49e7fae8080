#include "checkpoint/lora_files.h"

#include "checkpoint/layout.h"
#include "checkpoint/variable_file.h"
#include "checkpoint/weights_file.h"
#include "config/url.h"

/* As PEFT has them. */
#define ADAPTER_PREFIX "base_model.model."

static bool is_frozen(const variable *each)
{
    return each->in_base && each->role != ROLE_TIED;
}

static bool is_trained(const variable *each)
{
    return !each->in_base && !variable_is_optimizers(each);
}

static bool is_of_plain_model(const variable *each)
{
    return !each->is_adapter && !variable_is_optimizers(each);
}

static variable_file plain_file(const engine *model, variable_choice choice)
{
    json_t *metadata = json_pack("{ss}", "format", "pt");
    const variable_file file = variable_file_new(model, choice, metadata);
    json_decref(metadata);
    return file;
}

th_status lora_store_frozen(const engine *model, storage *stores, const char *checkpoints,
                            bool is_there, frozen_file *file, th_error *error)
{
    variable_file frozen = plain_file(model, (variable_choice){is_frozen, NULL, false});
    file->bytes = frozen.bytes;
    th_status status = variable_file_checksum(&frozen, &file->crc32c, error);
    char *name = text_format(FROZEN_FORMAT, file->crc32c);
    th_object found;
    /* The checkpoint may have had them beside it. */
    if (status == TH_OK &&
        !(is_there && layout_stat(stores, checkpoints, name, &found, error) == TH_OK))
        status = variable_file_store(&frozen, stores, checkpoints, name, error);
    free(name);
    variable_file_free(&frozen);
    return status;
}

void lora_mark_metadata(json_t *metadata, const variables *all, frozen_file file)
{
    if (!file.bytes)
        return;
    json_t *transposed = json_array();
    for (const variable *each = all->list.items; each < all->list.items + all->list.count; each++)
        if (each->is_transposed)
            json_array_append_new(transposed, json_string(each->name));
    char *text = text_trim(json_take_text(transposed, 0));
    json_object_set_new(metadata, FROZEN_KEY, json_sprintf("%08x", file.crc32c));
    json_object_set_new(metadata, LORA_SCALE_KEY, json_string(text_real(all->lora_scale).text));
    json_object_set_new(metadata, TRANSPOSED_KEY, json_string(text));
    free(text);
}

void lora_mark_state(json_t *state, frozen_file file)
{
    if (!file.bytes)
        return;
    json_object_set_new(state, "format", json_integer(LORA_FORMAT_VERSION));
    json_object_set_new(state, "frozen",
                        json_pack("{so sI so}", "file", json_sprintf(FROZEN_FORMAT, file.crc32c),
                                  "bytes", (json_int_t)file.bytes, "crc32c",
                                  json_sprintf("%08x", file.crc32c)));
}

static th_status restore_one(engine *model, const variable *trained, const tensor_file *header,
                             const blob *file, th_error *error)
{
    const json_t *tensor = json_object_get(header->entries, trained->name);
    const th_shape shape = safetensors_shape(tensor);
    if (!shape_equal(&shape, &trained->shape))
        return th_fail(error, TH_FAILED, "the best checkpoint has no such %s as the model",
                       trained->name);
    void *values;
    TH_TRY(memory_large((uint64_t)th_shape_bytes(&shape), "the weights", &values, error));
    safetensors_convert(tensor, file->data + header->data_start + safetensors_start(tensor),
                        th_shape_count(&shape), shape.type, values);
    const th_status status = engine_write(model, trained, values, error);
    free(values);
    return status;
}

th_status lora_restore(engine *model, const blob *file, th_error *error)
{
    const variables *all = &model->variables;
    tensor_file header;
    th_status status = safetensors_open(&header, file->data, file->object.bytes, error);
    for (size_t i = 0; i < all->list.count && status == TH_OK; i++)
        if (is_trained(&all->list.items[i]))
            status = restore_one(model, &all->list.items[i], &header, file, error);
    safetensors_close(&header);
    return status;
}

/* transformers 5 renames a ViT's layers as it loads them, and PEFT goes by the modules' names. An
 * imported model has those already. */
static char *module_name(const engine *model, const char *name)
{
    static const char *const renamed[][2] = {{".attention.attention.query.", ".attention.q_proj."},
                                             {".attention.attention.key.", ".attention.k_proj."},
                                             {".attention.attention.value.", ".attention.v_proj."},
                                             {".attention.output.dense.", ".attention.o_proj."},
                                             {".intermediate.dense.", ".mlp.fc1."},
                                             {".output.dense.", ".mlp.fc2."},
                                             {".", "."}};
    const char *number = text_after(name, "vit.encoder.layer.");
    const int digits = number ? (int)strspn(number, "0123456789") : 0;
    for (size_t i = 0; digits && !model->config->model_file.bytes && i < TH_COUNT(renamed); i++) {
        const char *rest = text_after(number + digits, renamed[i][0]);
        if (rest)
            return text_format("vit.layers.%.*s%s%s", digits, number, renamed[i][1], rest);
    }
    return text_copy(name);
}

static char *name_in_adapter(const engine *model, const char *name)
{
    char *inner = module_name(model, name), *whole = text_format(ADAPTER_PREFIX "%s", inner);
    free(inner);
    return whole;
}

/* Appends the name of a variable's layer, unless the list ends with that. Frees the name. */
static void add_layer(json_t *layers, char *name)
{
    const char *dot = strrchr(name, '.');
    json_t *layer = json_stringn(name, dot ? (size_t)(dot - name) : strlen(name));
    if (!json_equal(layer, json_array_get(layers, json_array_size(layers) - 1)))
        json_array_append(layers, layer);
    json_decref(layer);
    free(name);
}

/* What from_pretrained takes for [model] from: a repository's name, or a local folder. */
static void name_base(json_t *config, const char *from)
{
    const char *on_hub = from ? text_after(from, "hf://") : NULL;
    char *name = on_hub                         ? text_slice(on_hub, strcspn(on_hub, "@"))
                 : from && !url_is_remote(from) ? url_path(from)
                                                : NULL;
    json_object_set_new(config, "base_model_name_or_path", json_printable(name));
    free(name);
}

static json_t *describe_adapter(const engine *model)
{
    const variables *all = &model->variables;
    json_t *adapted = json_array(), *whole = json_array();
    bool any_transposed = false;
    for (const variable *each = all->list.items; each < all->list.items + all->list.count; each++) {
        if (each->adapter || (is_trained(each) && !each->is_adapter))
            add_layer(each->adapter ? adapted : whole, module_name(model, each->name));
        any_transposed |= each->is_transposed;
    }
    const lora_recipe recipe = engine_lora(model->config);
    const bool is_whole_number = recipe.alpha == floor(recipe.alpha) && recipe.alpha < INT32_MAX;
    json_t *config = json_pack("{ss sn sI so sf ss sb sb so sO}", "peft_type", "LORA", "task_type",
                               "r", (json_int_t)recipe.rank, "lora_alpha",
                               is_whole_number ? json_integer((json_int_t)recipe.alpha)
                                               : json_real(recipe.alpha),
                               "lora_dropout", 0.0, "bias", "none", "fan_in_fan_out",
                               any_transposed, "inference_mode", true, "target_modules", adapted,
                               "modules_to_save", json_array_size(whole) ? whole : json_null());
    json_decref(whole);
    name_base(config, options_text(model->config->model.options, "from"));
    return config;
}

static th_status store_and_free(variable_file file, const attempt *start, const char *name,
                                th_error *error)
{
    th_status status = attempt_check(start, error);
    if (status == TH_OK)
        status = variable_file_store(&file, start->stores, start->folder, name, error);
    variable_file_free(&file);
    return status;
}

th_status lora_store_result(const engine *model, const attempt *start, const json_t *metadata,
                            th_error *error)
{
    const variable_choice of_adapter = {is_trained, name_in_adapter, false};
    const variable_choice merged = {is_of_plain_model, NULL, true};
    TH_TRY(store_and_free(plain_file(model, of_adapter), start, ADAPTER_WEIGHTS, error));
    TH_TRY(layout_write_text(start->stores, start->folder, ADAPTER_CONFIG,
                             json_take_text(describe_adapter(model), JSON_INDENT(2)),
                             TH_WRITE_ALWAYS, NULL, error));
    return store_and_free(variable_file_new(model, merged, metadata), start, MODEL_FILE, error);
}
