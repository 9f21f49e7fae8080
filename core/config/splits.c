#include "config/splits.h"

#include "config/component.h"
#include "config/run_keys.h"
#include "config/transforms.h"
#include "plugin/defaults.h"
#include "ranks/team.h"

static void inherit_keys(const component *train, component *eval)
{
    const options *from = train->options;
    bool same_format = eval->plugin == train->plugin;
    bool format_has_splits = false; /* so one source holds them all */
    for (const option *one = from->items; one < from->items + from->count; one++) {
        const char *name = one->declared->name;
        const option *own = options_find(eval->options, name);
        bool of_host = run_keys_declare(train_keys, name);
        /* A format's default stays one, so that a new option does not estrange older runs. */
        bool passes_on = of_host || (same_format && one->given);
        if (one->declared->flags & TH_OPTION_PER_SPLIT)
            format_has_splits |= !of_host;
        else if (own && !own->given && one->count && passes_on)
            options_inherit(eval->options, one);
    }
    const option *source = options_find(from, "source");
    if (same_format && (format_has_splits || !train->plugin) &&
        !options_find(eval->options, "source")->given)
        options_inherit(eval->options, source);
    if (!train->plugin) /* one complaint is enough */
        options_find(eval->options, "plugin")->given = true;
}

phrase holdout_text(int64_t share)
{
    phrase said;
    snprintf(said.text, sizeof said.text, "%g%%", 100.0 * (double)share / HOLDOUT_WHOLE);
    return said;
}

static int64_t read_share(const options *eval)
{
    const char *text = options_text(eval, "holdout");
    const bool is_percent = text_ends_with(text, "%");
    char *number = text_trim(text_slice(text, strlen(text) - is_percent));
    value read;
    th_error ignored;
    double share = 0;
    if (value_parse(TH_OPTION("holdout", TH_OPTION_REAL, ""), number, &read, &ignored) == TH_OK)
        share = round(read.number.amount * HOLDOUT_WHOLE / (is_percent ? 100 : 1));
    free(number);
    if (share > 0 && share < HOLDOUT_WHOLE)
        return (int64_t)share;
    options_problem(eval, "holdout",
                    "expected a share from 0.0001%% to below 100%%, such as 10%%, 2.5%% or 0.1");
    return 0;
}

/* Both splits must see the same samples. config.ini repeats the keys that decide those. */
static void inherit_for_holdout(const options *train, options *eval)
{
    static const char *const of_host[] = {"plugin", "source", "shard_samples"};
    for (const option *one = train->items; one < train->items + train->count; one++) {
        const char *name = one->declared->name;
        const option *own = options_find(eval, name);
        bool decides = !run_keys_declare(train_keys, name);
        for (size_t i = 0; i < TH_COUNT(of_host); i++)
            decides |= text_equal(name, of_host[i]);
        if (!own || !decides)
            continue;
        char *trained = option_canonical(one), *scored = option_canonical(own);
        if (own->given && !text_equal(trained, scored))
            options_problem(
                eval, name,
                "with `holdout`, [eval] has the data of [train]; leave out one of the two keys");
        else if (one->given)
            options_inherit(eval, one);
        free(trained);
        free(scored);
    }
}

static void read_decoder(split_config *split, settings *all, registry *plugins)
{
    const component *dataset = &split->dataset;
    if (dataset->plugin && (dataset->plugin->dataset.flags & TH_DATASET_ENCODED))
        split->decoder = run_config_load(all, plugins, TH_KIND_TRANSFORM, DEFAULT_DECODER,
                                         dataset->options->origin);
}

th_status run_config_count_devices(const run_config *config, uint32_t *count, th_error *error)
{
    const component *part = &config->backend;
    *count = 1;
    return part->plugin && part->plugin->backend.count_devices
               ? part->plugin->backend.count_devices(&part->options->reader, count, error)
               : TH_OK;
}

int64_t splits_batch_size(const run_config *config, options *section)
{
    option *global = options_find(section, "batch_size");
    int64_t per_rank = options_integer(section, "batch_size_per_rank");
    if (!per_rank)
        return options_integer(section, "batch_size");
    if (global->given)
        options_problem(section, "batch_size_per_rank", "set this or batch_size, not both");
    global->text = NULL;
    uint32_t devices;
    th_error error;
    if (run_config_count_devices(config, &devices, &error) != TH_OK)
        options_problem(config->run, "backend", "%s", error.message);
    return per_rank * team_expected() * MAX(devices, 1);
}

/* Its transforms are so far the fixed form of [train]'s. */
static void complete_eval(split_config *eval, registry *plugins)
{
    options *keys = eval->dataset.options;
    char *inherited = transforms_canonical(&eval->transforms);
    if (*inherited)
        options_default(keys, "transforms", inherited);
    if (options_text(keys, "batches")) /* the first in stored order may all be of one class */
        options_default(keys, "shuffle", "true");
    options_complete(keys);
    const option *chosen = options_find(keys, "transforms");
    if (chosen->given || !text_equal(chosen->text ? chosen->text : "", inherited))
        eval->transforms = transforms_read(keys, plugins);
    free(inherited);
}

static void read_both(run_config *config, settings *all, registry *plugins)
{
    split_config *train = &config->train;
    split_config *eval = &config->eval;
    train->section = "train";
    train->dataset = component_read(all, plugins, "train", TH_KIND_DATASET, train_keys, NULL);
    train->transforms = transforms_read(train->dataset.options, plugins);
    eval->transforms = transforms_fixed(&train->transforms, train->dataset.options, plugins);
    if (!settings_find(all, "eval", NULL))
        return;

    eval->section = "eval";
    if (train->dataset.plugin || settings_find(all, "eval", "plugin"))
        eval->dataset = component_begin(all, plugins, "eval", TH_KIND_DATASET, eval_keys,
                                        train->dataset.plugin ? train->dataset.plugin->name : NULL);
    else
        eval->dataset.options = options_from_section(all, "eval", eval_keys, NULL, true);
    eval->inherits_source = !options_find(eval->dataset.options, "source")->given;
    if (options_text(eval->dataset.options, "holdout")) {
        train->holdout = eval->holdout = read_share(eval->dataset.options);
        inherit_for_holdout(train->dataset.options, eval->dataset.options);
    }
    inherit_keys(&train->dataset, &eval->dataset);
    complete_eval(eval, plugins);
    config->schedule.options->between_evaluations =
        options_quantity(eval->dataset.options, "every");
    eval->batch_size = splits_batch_size(config, eval->dataset.options);
    if (!eval->batch_size)
        eval->batch_size = train->batch_size;
}

void splits_read(run_config *config, settings *all, registry *plugins)
{
    read_both(config, all, plugins);
    read_decoder(&config->train, all, plugins);
    read_decoder(&config->eval, all, plugins);
}
