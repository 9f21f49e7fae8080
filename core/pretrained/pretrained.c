#include "pretrained/pretrained.h"

#include "base/secret.h"
#include "config/run_config.h"
#include "config/run_keys.h"
#include "config/url.h"
#include "pretrained/preprocessing.h"

#include <inttypes.h>
#include <strings.h>

#define MOST_CONFIG_BYTES (8 * MIB) /* ImageNet-21k's labels take 2 */
#define MOST_CLASSES 1000000
#define LONGEST_USUAL_BLOCK 1024

static th_status read_json(storage *stores, const char *folder, const char *name, json_t **object,
                           th_error *error)
{
    char *url = url_join(folder, name);
    blob file;
    json_error_t fault;
    th_status status = storage_fetch(stores, url, MOST_CONFIG_BYTES, NULL, &file, error);
    if (status == TH_OK) {
        const char *text = text_after(file.data, "\xEF\xBB\xBF");
        *object = json_loads(text ? text : file.data, 0, &fault);
        if (!*object)
            status = th_fail(error, TH_INVALID, "%s:%d: is not JSON in UTF-8: %s", url, fault.line,
                             fault.text);
        free(file.data);
    }
    free(url);
    return status;
}

/* Leaves `folder` NULL unless the run has its own copy of this very model's files. */
static th_status look_in_run(pretrained *model, settings *all, storage *stores, th_error *error)
{
    run_config run;
    run_config_read_place(&run, all);
    if (run.folder)
        storage_prepare(stores, run.folder, options_find(run.run, "output")->origin);
    storage_prepare(stores, model->from, settings_find(all, "model", "from")->origin);
    TH_TRY(settings_report(all, error));
    if (read_json(stores, run.folder, PRETRAINED_CONFIG, &model->config, error) == TH_RETRY)
        return TH_RETRY;
    json_t *from = json_printable(model->from);
    if (json_equal(json_object_get(model->config, SOURCE_KEY), from))
        model->folder = text_copy(run.folder);
    json_decref(from);
    return TH_OK;
}

static th_status read_files(pretrained *model, settings *all, storage *stores, th_error *error)
{
    TH_TRY(look_in_run(model, all, stores, error));
    if (!model->folder) {
        model->folder = text_copy(model->from);
        json_decref(model->config);
        model->config = NULL;
        const th_status status =
            read_json(stores, model->from, PRETRAINED_CONFIG, &model->config, error);
        if (status == TH_NOT_FOUND)
            return th_fail(error, TH_INVALID,
                           "%s\n[model] from names a folder that has a " PRETRAINED_CONFIG
                           "; a model on the Hub is hf://OWNER/NAME",
                           error->message);
        TH_TRY(status);
    }
    model->config_url = url_join(model->folder, PRETRAINED_CONFIG);
    if (json_object_get(model->config, "vocab_size") ||
        json_object_get(model->config, TIMM_NAME_KEY))
        return TH_OK;
    const th_status status =
        read_json(stores, model->folder, PREPROCESSOR_CONFIG, &model->preprocessor, error);
    return status == TH_NOT_FOUND ? TH_OK : status;
}

static th_status refuse_architecture(const pretrained *model, const char *obstacle, th_error *error)
{
    const char *name = architecture_name(model->config);
    if (!name)
        return th_fail(error, TH_INVALID,
                       "%s: has no \"" TRANSFORMERS_NAME_KEY "\", nor timm's \"" TIMM_NAME_KEY "\"",
                       model->config_url);
    return th_fail(
        error, TH_INVALID,
        "%s: the architecture \"%s\"%s%s is not built in; export the model from PyTorch, and "
        "train that with [model] plugin = torch",
        model->config_url, text_excerpt(name).text, obstacle ? " with this " : "",
        obstacle ? obstacle : "");
}

/* Takes over the text. */
static void imply(const pretrained *model, const char *section, const char *key, char *text)
{
    char *name = text_format("%s.%s", section, key);
    json_object_set_new(model->implied, name, json_string_nocheck(text));
    free(name);
    free(text);
}

static void imply_for_data(const pretrained *model, const char *key, char *text)
{
    imply(model, "train", key, text_copy(text));
    imply(model, "eval", key, text);
}

/* As it would stand in run.ini. */
static char *setting_text(const json_t *member)
{
    if (json_is_string(member))
        return text_copy(json_string_value(member));
    if (json_is_real(member))
        return text_copy(text_real(json_real_value(member)).text);
    return json_dumps(member, JSON_ENCODE_ANY);
}

/* A downloaded file sets only the plugin's own options, and none that names a file. */
static void imply_options(const pretrained *model, json_t *members, bool is_ours)
{
    const char *key;
    const json_t *member;
    json_object_foreach (members, key, member)
        if (!json_is_null(member) &&
            (is_ours || !(run_keys_declare(model_keys, key) || text_equal(key, MODEL_FILE_KEY))))
            imply(model, "model", key, setting_text(member));
}

static th_status imply_model(pretrained *model, const settings *all, th_error *error)
{
    const char *chosen = settings_value(all, "model", "plugin"), *obstacle;
    const char *name = architecture_name(model->config);
    model->kind = architecture_find(model->config, &obstacle);
    if (!model->kind && (!chosen || architecture_of_plugin(chosen, NULL)))
        return refuse_architecture(model, obstacle, error);
    if (model->kind && chosen &&
        strcasecmp(chosen, model->kind->plugin ? model->kind->plugin : name) != 0)
        model->kind = NULL;
    if (model->kind) {
        json_t *own = architecture_options(model->kind, model->config);
        imply_options(model, own, true);
        json_decref(own);
    }
    imply_options(model, model->config, false);

    const char *takes_weights = settings_value(all, "model", "pretrained");
    value parsed = {.integer = 1};
    if (takes_weights) /* a bad one is reported with the other settings */
        value_parse(TH_OPTION("pretrained", TH_OPTION_BOOL, ""), takes_weights, &parsed, error);
    if (parsed.integer)
        imply(model, "model", "weights", text_copy(model->from));
    return TH_OK;
}

static void imply_text(const pretrained *model, const settings *all)
{
    const json_t *vocabulary = json_object_get(model->config, "vocab_size");
    if (model->kind && model->kind->scores_tokens)
        imply(model, "model", "classes", setting_text(vocabulary));
    imply_for_data(model, TOKENIZER_KEY, url_join(model->folder, TOKENIZER_FILE));
    json_int_t positions = LONGEST_USUAL_BLOCK;
    json_unpack(model->config, "{s?I s?I}", POSITIONS_KEY, &positions, GPT2_POSITIONS_KEY,
                &positions);
    const char *chosen = settings_value(all, "model", POSITIONS_KEY);
    chosen = chosen ? chosen : settings_value(all, "model", GPT2_POSITIONS_KEY);
    value parsed;
    th_error ignored; /* it is reported with the other settings */
    if (chosen && value_parse(TH_OPTION(POSITIONS_KEY, TH_OPTION_INTEGER, ""), chosen, &parsed,
                              &ignored) == TH_OK)
        positions = parsed.integer;
    imply_for_data(model, "block",
                   text_format("%" PRId64, (int64_t)MIN(positions, LONGEST_USUAL_BLOCK)));
}

/* Those of transformers' Trainer. The usual rate would undo the pretraining within a few steps,
 * and the usual batch of long texts fits no memory. */
static void imply_training(const pretrained *model, const settings *all, bool reads_text)
{
    if (reads_text)
        imply(model, "run", "batch_size", text_copy("8"));
    const bool is_transformer = reads_text || settings_implied(all, "model", "hidden_size");
    if (is_transformer && settings_implied(all, "model", "weights") &&
        !settings_value(all, "model", "lora") && !settings_find(all, "optimizer", NULL)) {
        imply(model, "optimizer", "lr", text_copy("5e-5"));
        imply(model, "optimizer", "clip_norm", text_copy("1"));
    }
}

static th_status imply_images(const pretrained *model, th_error *error)
{
    preprocessing steps;
    if (preprocessing_read(model->config, model->preprocessor, &steps, error) != TH_OK)
        return th_fail(error, TH_INVALID, "%s: %s; set [train] transforms", model->folder,
                       error->message);
    imply(model, "train", "transforms", preprocessing_transforms(&steps));
    imply_for_data(model, "channels", text_format("%d", steps.channels));
    return TH_OK;
}

th_status pretrained_open(pretrained *model, settings *all, storage *stores, th_error *error)
{
    *model = (pretrained){.all = all, .from = settings_value(all, "model", "from")};
    if (!model->from)
        return TH_OK;
    TH_TRY(read_files(model, all, stores, error));
    all->implied = model->implied = json_object();
    all->implied_by = pool_keep(&all->memory, secret_redact(model->config_url));
    TH_TRY(imply_model(model, all, error));
    const bool reads_text = json_is_integer(json_object_get(model->config, "vocab_size"));
    imply_training(model, all, reads_text);
    if (reads_text) {
        imply_text(model, all);
        return TH_OK;
    }
    const th_status status = imply_images(model, error);
    return settings_find(all, "train", "transforms") ? TH_OK : status;
}

void pretrained_close(pretrained *model)
{
    if (model->implied)
        model->all->implied = NULL;
    json_decref(model->implied);
    json_decref(model->preprocessor);
    json_decref(model->config);
    free(model->config_url);
    free(model->folder);
}

text_list pretrained_classes(const pretrained *model, pool *owner)
{
    const json_t *by_number = json_object_get(model->config, "id2label");
    const json_t *in_order = json_object_get(model->config, "label_names");
    size_t count = by_number
                       ? json_object_size(by_number)
                       : (size_t)json_integer_value(json_object_get(model->config, "num_classes"));
    count = count > MOST_CLASSES ? 0 : count;
    char **names = pool_keep(owner, memory_new(count * sizeof *names));
    for (size_t i = 0; i < count; i++) {
        char number[24];
        snprintf(number, sizeof number, "%zu", i);
        const char *name = json_string_value(by_number ? json_object_get(by_number, number)
                                                       : json_array_get(in_order, i));
        if (!name || text_after(name, "LABEL_"))
            return (text_list){NULL, count, 0};
        names[i] = pool_keep(owner, text_copy(name));
    }
    return (text_list){names, count, count};
}
