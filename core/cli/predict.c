/* trainhost predict: what the task makes of images, texts or a table's rows. */
#include "predict.h"

#include "commands.h"
#include "flags.h"
#include "plugin/defaults.h"
#include "train/job_tokenizer.h"

#define USUAL_TOP 5

/* Whatever the data's format is, image files are decoded. */
static th_status load_decoder(run_config *config, workspace *space, th_error *error)
{
    config->train.decoder = config->eval.decoder =
        run_config_load(&space->settings, space->plugins, TH_KIND_TRANSFORM, DEFAULT_DECODER,
                        config->train.dataset.options->origin);
    return settings_report(&space->settings, error);
}

static th_status predict(stored_model *model, workspace *space, const arguments *given,
                         printer *out, th_error *error)
{
    job *work = &model->work;
    TH_TRY(stored_model_begin(model, space, given, error));
    TH_TRY(load_decoder(&work->config, space, error));
    TH_TRY(stored_model_open(model, given->flags[FLAG_CHECKPOINT], error));
    const char *url = model->saved.model.url, *format = work->config.train.dataset.plugin->name;
    const bool is_of_table = text_equal(format, TABLE_DATASET);
    if (job_tokenizer_url(work) &&
        (text_equal(format, TEXT_DATASET) || (work->base.kind && work->base.kind->scores_tokens)))
        return th_fail(error, TH_INVALID,
                       "%s is a language model; `trainhost generate` continues a text with it",
                       url);
    if (job_tokenizer_url(work) ||
        (is_of_table && model->knows_shapes && work->eval.inputs[0].rank != 3))
        return predict_rows(model, given->flags[FLAG_TEXT], &given->words, out, error);
    if (work->named.is_text || work->eval.input_count > 1)
        return th_fail(
            error, TH_INVALID,
            "predict reads images, tables, and text through a tokenizer, but %s is a model of %s; "
            "`trainhost export` writes it for serving",
            url, work->named.is_text ? "text without one" : "several inputs");
    if (given->flags[FLAG_TEXT])
        return th_fail(error, TH_INVALID, "--text: %s is a model of images; name files", url);
    return predict_images(model, &given->words, out, error);
}

static th_status run(workspace *space, const arguments *given, th_error *error)
{
    if (given->words.count == 0 && !given->flags[FLAG_TEXT])
        return th_fail(error, TH_INVALID, "usage: trainhost %s", predict_command.usage);
    int64_t top, is_csv;
    TH_TRY(flag_read(given, FLAG_TOP, TH_OPTION("top", TH_OPTION_INTEGER, "", .range = "[1, inf)"),
                     &top, error));
    TH_TRY(flag_read(given, FLAG_FORMAT,
                     TH_OPTION("format", TH_OPTION_CHOICE, "", .choices = "json|csv"), &is_csv,
                     error));
    printer out = {.is_csv = is_csv, .top = top ? top : USUAL_TOP};
    stored_model model = {0};
    th_status status = predict(&model, space, given, &out, error);
    printer_close(&out);
    stored_model_close(&model);
    return status;
}

const command predict_command = {
    .name = "predict",
    .usage = "predict -c run.ini FILE...",
    .summary = "print the model's answer for each image, text or row",
    .flags = FLAGS_OF_SETTINGS | FLAG_BIT(FLAG_CHECKPOINT) | FLAG_BIT(FLAG_FORMAT) |
             FLAG_BIT(FLAG_TOP) | FLAG_BIT(FLAG_TEXT),
    .needs_config = true,
    .takes_weights_alone = true,
    .most_words = SIZE_MAX,
    .run = run,
};
