#include "train/model_folder.h"

#include "checkpoint/layout.h"
#include "config/run_keys.h"
#include "config/url.h"
#include "pretrained/preprocessing.h"
#include "storage/replace.h"
#include "train/job_tokenizer.h"

#include <inttypes.h>

#define VERSION_KEY "trainhost_version" /* comes first in config.json */
#define LIBRARY_KEY "library"           /* a model's option that config.json lacks */
#define MOST_COPIED_BYTES (256 * MIB)

static const architecture *find_architecture(const job *work)
{
    const options *model = work->config.model.options;
    const char *library = options_text(model, LIBRARY_KEY);
    if (work->base.from || (library && !text_equal(library, "transformers")))
        return work->base.kind;
    return architecture_of_plugin(work->config.model.plugin->name,
                                  options_text(model, TRANSFORMERS_NAME_KEY));
}

static bool has_files(const job *work)
{
    return work->base.from || find_architecture(work);
}

th_status model_folder_check(const job *work, th_error *error)
{
    if (!has_files(work))
        return TH_OK;
    char *url = url_join(work->config.folder, PRETRAINED_CONFIG);
    th_status status = replace_check(work->stores, url, VERSION_KEY, "file of this run's", error);
    free(url);
    return status;
}

/* Numbers, switches, lists and objects are spelt as JSON spells them. */
static json_t *option_json(const option *one)
{
    char *text = option_canonical(one),
         *listed_text = text_format(one->count > 1 ? "[%s]" : "%s", text);
    json_t *member = json_loads(listed_text, JSON_DECODE_ANY, NULL);
    if (one->declared->type == TH_OPTION_REAL && json_is_integer(member)) {
        json_decref(member);
        member = json_real(one->items[0].number.amount);
    }
    member = member ? member : json_printable(text);
    free(listed_text);
    free(text);
    return member;
}

static void add_options(json_t *config, const job *work)
{
    const options *all = work->config.model.options;
    for (const option *one = all->items; one < all->items + all->count; one++) {
        const char *name = one->declared->name;
        if (one->count && (one->given || !work->base.from) && !run_keys_declare(model_keys, name) &&
            !text_equal(name, LIBRARY_KEY))
            json_object_set_new(config, name, option_json(one));
    }
}

static json_t *label(const job *work, int64_t number)
{
    const th_dataset_info *info = &work->train.source.info;
    return info->class_names && number < info->classes ? json_printable(info->class_names[number])
                                                       : json_sprintf("LABEL_%" PRId64, number);
}

static void add_timm_labels(json_t *config, const job *work)
{
    json_t *names = json_array();
    for (int64_t k = 0; k < work->classes; k++)
        json_array_append_new(names, label(work, k));
    json_object_del(config, "label_descriptions");
    json_object_set_new(config, "label_names", names);
    json_object_set_new(config, "num_classes", json_integer(work->classes));
    json_object_set_new(json_object_get(config, TIMM_INPUT_KEY), "num_classes",
                        json_integer(work->classes));
    json_object_set_new(json_object_get(config, TIMM_ARGUMENTS_KEY), "num_classes",
                        json_integer(work->classes));
}

static void add_labels(json_t *config, const job *work)
{
    static const char *const problems[] = {[TH_TARGET_CLASSES] = "single_label_classification",
                                           [TH_TARGET_REALS] = "regression",
                                           [TH_TARGET_LABELS] = "multi_label_classification",
                                           [TH_TARGET_ANY] = NULL};
    json_t *names = json_object(), *numbers = json_object();
    for (int64_t k = 0; k < work->classes; k++) {
        char number[24];
        snprintf(number, sizeof number, "%" PRId64, k);
        json_object_set_new(names, number, label(work, k));
        json_object_set_new(numbers, json_member_text(names, number), json_integer(k));
    }
    json_object_del(config, "num_labels");
    json_object_update_new(config,
                           json_pack("{so so ss?}", "id2label", names, "label2id", numbers,
                                     "problem_type", problems[work->config.train.target_kind]));
}

/* For a model that has none from `from`. */
static th_status add_token_ids(json_t *config, const job *work, th_error *error)
{
    job_tokenizer words = {0};
    const th_status status =
        job_tokenizer_url(work) ? job_tokenizer_open(&words, work, error) : TH_OK;
    json_t *end =
        words.opened && words.facts.end >= 0 ? json_integer(words.facts.end) : json_null();
    json_object_update_new(config, json_pack("{sO so}", "bos_token_id", end, "eos_token_id", end));
    job_tokenizer_close(&words);
    return status;
}

static th_status add_model(json_t *config, const job *work, const architecture *kind,
                           th_error *error)
{
    add_options(config, work);
    if (!kind->class_name) {
        add_timm_labels(config, work);
        return TH_OK;
    }
    json_object_del(config, "torch_dtype");
    json_object_update_new(config,
                           json_pack("{ss s[s] ss}", TRANSFORMERS_NAME_KEY, kind->names,
                                     "architectures", kind->class_name, "dtype", "float32"));
    if (!kind->scores_tokens) {
        add_labels(config, work);
        return TH_OK;
    }
    json_object_set_new(config, "vocab_size", json_integer(work->classes));
    return work->base.from ? TH_OK : add_token_ids(config, work, error);
}

/* Releases the object. */
static th_status write_json(const job *work, const char *name, json_t *object, th_error *error)
{
    return layout_write_text(work->stores, work->config.folder, name,
                             json_take_text(object, JSON_INDENT(2)), TH_WRITE_ALWAYS, NULL, error);
}

/* The model's own, unless the run prepares images otherwise. */
static th_status write_preprocessing(json_t *config, const job *work, th_error *error)
{
    const split *data = job_split(&work->eval) ? &work->eval : &work->train;
    if (data->inputs[0].rank != 3)
        return TH_OK;
    const bool is_own = work->base.from &&
                        !options_find(work->train.config->dataset.options, "transforms")->given &&
                        !options_find(data->config->dataset.options, "transforms")->given;
    const preprocessing steps = preprocessing_of(&work->config.eval.transforms, &data->inputs[0]);
    if (json_object_get(config, TIMM_NAME_KEY)) {
        if (!is_own)
            preprocessing_for_timm(&steps, config);
        return TH_OK;
    }
    json_object_set_new(config, "num_channels", json_integer(steps.channels));
    return write_json(work, PREPROCESSOR_CONFIG,
                      is_own ? json_incref(work->base.preprocessor)
                             : preprocessing_for_transformers(&steps),
                      error);
}

/* What is not there is left out. */
static th_status copy_file(const job *work, const char *url, const char *name, th_error *error)
{
    blob file;
    th_status status = storage_fetch(work->stores, url, MOST_COPIED_BYTES, NULL, &file, error);
    if (status != TH_OK)
        return status == TH_NOT_FOUND ? TH_OK : status;
    char *to = url_join(work->config.folder, name);
    status =
        storage_put(work->stores, to, file.data, file.object.bytes, TH_WRITE_ALWAYS, NULL, error);
    free(to);
    free(file.data);
    return status;
}

static th_status copy_tokenizer(const job *work, th_error *error)
{
    static const char *const beside[] = {BESIDE_TOKENIZER};
    const char *named = job_tokenizer_url(work);
    if (!named)
        return TH_OK;
    char *file =
        text_ends_with(named, ".json") ? text_copy(named) : url_join(named, TOKENIZER_FILE);
    char *folder = url_parent(file);
    th_status status = copy_file(work, file, TOKENIZER_FILE, error);
    for (size_t i = 0; i < TH_COUNT(beside) && status == TH_OK; i++) {
        char *url = url_join(folder, beside[i]);
        status = copy_file(work, url, beside[i], error);
        free(url);
    }
    free(folder);
    free(file);
    return status;
}

/* config.json comes last, so where it is, the rest is too. */
th_status model_folder_write(const job *work, bool has_resumed, th_error *error)
{
    if (!has_files(work))
        return has_resumed ? TH_OK : copy_tokenizer(work, error);
    th_object ignored;
    th_status status = has_resumed ? layout_stat(work->stores, work->config.folder,
                                                 PRETRAINED_CONFIG, &ignored, error)
                                   : TH_NOT_FOUND;
    if (status != TH_NOT_FOUND)
        return status;
    json_t *config = json_pack("{ss so*}", VERSION_KEY, TRAINHOST_VERSION, SOURCE_KEY,
                               work->base.from ? json_printable(work->base.from) : NULL);
    json_t *theirs = json_deep_copy(work->base.config);
    json_object_update_missing(config, theirs);
    json_decref(theirs);
    const architecture *kind = find_architecture(work);
    status = kind ? add_model(config, work, kind, error) : TH_OK;
    if (status == TH_OK)
        status = write_preprocessing(config, work, error);
    if (status == TH_OK)
        status = copy_tokenizer(work, error);
    if (status == TH_OK)
        status = write_json(work, PRETRAINED_CONFIG, json_incref(config), error);
    json_decref(config);
    return status;
}
