#include "train/pitfalls.h"

#include "config/doubt.h"
#include "config/normalization.h"
#include "data/overlap.h"
#include "ir/shapes.h"
#include "plugin/defaults.h"

#define CHECK_KEY "check_normalize"

/* The section whose transforms an evaluation gets, or their fixed form. */
static const split_config *scoring_split(const run_config *config)
{
    return config->eval.section ? &config->eval : &config->train;
}

static bool checks_normalize(const run_config *config)
{
    return options_integer(config->train.dataset.options, CHECK_KEY) &&
           options_integer(scoring_split(config)->dataset.options, CHECK_KEY);
}

static phrase place_of_transforms(const split_config *part)
{
    return origin_text(options_find(part->dataset.options, "transforms")->origin);
}

static th_status check_clamping(const run_config *config, const split_config *part, th_error *error)
{
    const component *late = normalization_find_clamp(&part->transforms);
    if (!late)
        return TH_OK;
    th_error_set(
        error,
        "%s: [%s] transforms: %s clamps to 0..1, which after `normalize` wipes out much of "
        "each image; put it before `normalize`",
        place_of_transforms(part).text, part->section, late->plugin->name);
    return doubt(config, error);
}

/* `trained` completes "but ... has". */
static th_status check_scoring(const run_config *config, const normalization *wanted,
                               const char *trained, th_error *error)
{
    const split_config *part = scoring_split(config);
    const normalization own = normalization_of(&config->eval.transforms);
    if (normalization_equal(&own, wanted) || !checks_normalize(config))
        return TH_OK;
    th_error_set(error,
                 "%s: [%s] transforms has %s, but %s %s, so the scores would be wrong; give it the "
                 "same, or set [%s] " CHECK_KEY " = false if this is meant",
                 place_of_transforms(part).text, part->section, normalization_text(&own).text,
                 trained, normalization_text(wanted).text, part->section);
    return doubt(config, error);
}

th_status pitfalls_of_settings(const job *work, th_error *error)
{
    const run_config *config = &work->config;
    TH_TRY(check_clamping(config, &config->train, error));
    if (!config->eval.section)
        return TH_OK;
    TH_TRY(check_clamping(config, &config->eval, error));
    const normalization trained = normalization_of(&config->train.transforms);
    return check_scoring(config, &trained, "[train] has", error);
}

static void compare_task(const job *work, const json_t *metadata, const char *url)
{
    const char *was = json_member_text(metadata, TASK_KEY), *is = work->config.task.plugin->name;
    if (was && !text_equal(was, is) && !(default_is_task(was) && default_is_task(is)))
        message_warning("%s was trained for the task %s, but [task] plugin is %s", url,
                        text_excerpt(was).text, is);
}

static void compare_holdout(const job *work, const json_t *metadata, const char *url)
{
    const char *was = json_member_text(metadata, HOLDOUT_KEY);
    const phrase is = holdout_text(work->config.eval.holdout);
    if (work->config.eval.holdout && json_object_get(metadata, TASK_KEY) &&
        !(was && text_equal(was, is.text)))
        message_warning("[eval] holdout is %s, but was %s for %s, which may thus have been trained "
                        "on some of those samples",
                        is.text, was ? text_excerpt(was).text : "unset", url);
}

/* The transforms that weights were made for, or NULL. */
static const char *recorded_transforms(const job *work, const json_t *metadata)
{
    const char *own = json_member_text(metadata, TRANSFORMS_KEY);
    return own ? own : settings_implied(work->config.run->owner, "train", "transforms");
}

th_status pitfalls_of_scoring(const job *work, const json_t *metadata, const char *url,
                              th_error *error)
{
    compare_task(work, metadata, url);
    compare_holdout(work, metadata, url);
    normalization recorded;
    if (!normalization_recorded(recorded_transforms(work, metadata), work->plugins, &recorded))
        return TH_OK;
    char *trained = text_format("%s was made for", url);
    th_status status = check_scoring(&work->config, &recorded, trained, error);
    free(trained);
    return status;
}

void pitfalls_of_tuning(const job *work, const json_t *metadata, const char *url)
{
    const char *transforms = recorded_transforms(work, metadata);
    const normalization own = normalization_of(&work->config.train.transforms);
    normalization recorded;
    if (normalization_recorded(transforms, work->plugins, &recorded) &&
        !normalization_equal(&own, &recorded) && checks_normalize(&work->config))
        message_warning("%s was made for %s, but [train] transforms has %s, so training first has "
                        "to undo that; its whole preprocessing was \"%s\"",
                        url, normalization_text(&recorded).text, normalization_text(&own).text,
                        transforms);
}

/* A random transform that has no fixed form may be what sets the size. */
static th_status check_inherited_size(const job *work, th_error *error)
{
    const run_config *config = &work->config;
    if (options_find(config->eval.dataset.options, "transforms")->given ||
        shape_equal(&work->train.inputs[0], &work->eval.inputs[0]))
        return TH_OK;
    for (size_t i = 0; i < config->train.transforms.count; i++) {
        if (!(config->train.transforms.items[i].plugin->transform.flags & TH_TRANSFORM_RANDOM))
            continue;
        th_error_set(error,
                     "%s: [eval] does not inherit the random transforms, and so its samples are %s "
                     "while [train]'s are %s; give [eval] `transforms` of its own",
                     origin_text(config->eval.dataset.options->origin).text,
                     shape_text(&work->eval.inputs[0]).text,
                     shape_text(&work->train.inputs[0]).text);
        return doubt(config, error);
    }
    return TH_OK;
}

static th_status check_overlap(const job *work, th_error *error)
{
    const char *shared;
    enum overlap found = overlap_find(&work->train.source, &work->eval.source, &shared);
    if (found == OVERLAP_ALL)
        message_info("[eval] has the very samples of [train], so its scores are those of training "
                     "data, and say nothing of new data");
    if (found != OVERLAP_SOME)
        return TH_OK;
    const option *key = options_find(work->config.train.dataset.options, "source");
    th_error_set(error,
                 "%s: [train] takes in %s, which [eval] scores too, so the scores would be too "
                 "good; narrow [train] source to leave that out, or move it elsewhere",
                 origin_text(key->origin).text, shared);
    return doubt(&work->config, error);
}

th_status pitfalls_of_data(const job *work, th_error *error)
{
    if (!job_split(&work->eval))
        return TH_OK;
    if (!work->config.eval.holdout)
        TH_TRY(check_overlap(work, error));
    return check_inherited_size(work, error);
}
