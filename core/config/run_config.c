#include "config/run_config.h"

#include "config/component.h"
#include "config/run_keys.h"
#include "config/splits.h"
#include "config/url.h"
#include "plugin/defaults.h"
#include "ranks/cores.h"

#include <strings.h>

static options *read_plain(settings *all, const char *section, const th_option *const *keys)
{
    options *read = options_from_section(all, section, keys, NULL, false);
    options_complete(read);
    return read;
}

/* A plugin that is chosen elsewhere, and has the section [KIND.NAME] to itself. */
static component read_named(settings *all, registry *plugins, uint32_t kind, const char *name,
                            origin where)
{
    component part = {.plugin = run_config_load(all, plugins, kind, name, where)};
    if (part.plugin) {
        char *section = text_format("%s.%s", module_kind_name(kind), part.plugin->name);
        part.options = options_from_section(all, section, NULL, part.plugin->options, false);
        options_complete(part.options);
        free(section);
    }
    return part;
}

/* What [optimizer] sets, and not its plugin's defaults. Its `clip_norm` is over all groups. */
static void inherit_from_optimizer(options *group, const options *from)
{
    for (const option *one = from->items; one < from->items + from->count; one++) {
        const char *name = one->declared->name;
        const option *own = options_find(group, name);
        if (one->given && one->text && own && !own->given && !text_equal(name, "clip_norm"))
            options_give(group, name, one->text, one->origin);
    }
}

static component read_group(const component *rest, settings *all, registry *plugins,
                            const char *section)
{
    component group =
        component_begin(all, plugins, section, TH_KIND_OPTIMIZER, group_keys, rest->plugin->name);
    inherit_from_optimizer(group.options, rest->options);
    const option *named = options_find(group.options, "plugin");
    if (!named->given) /* as a default it would be kept when [optimizer]'s changes */
        options_give(group.options, "plugin", rest->plugin->name, group.options->origin);
    options_complete(group.options);
    if (!group.plugin && !named->count)
        options_problem(group.options, "plugin", "the value is empty");
    else if (group.plugin && !options_find(group.options, "lr"))
        options_problem(group.options, "plugin", "it does not declare the option `lr`");
    const option *base = options_find(rest->options, "lr");
    if (options_real(group.options, "lr") > 0 && base && base->count &&
        !options_real(rest->options, "lr"))
        options_problem(rest->options, "lr",
                        "the groups' rates follow this one's schedule, so it must be above 0; "
                        "[model] freeze keeps parameters as they are");
    return group;
}

static void read_groups(run_config *config, settings *all, registry *plugins)
{
    components *groups = &config->groups;
    groups->items = pool_keep(&all->memory, memory_new(all->entries.count * sizeof *groups->items));
    for (size_t i = 0; i < all->entries.count && config->optimizer.plugin; i++) {
        const entry *each = all->entries.items[i];
        if (text_after(each->section, GROUP_FAMILY) &&
            each == settings_find(all, each->section, NULL))
            groups->items[groups->count++] =
                read_group(&config->optimizer, all, plugins, each->section);
    }
}

void run_config_read_task(run_config *config, settings *all, registry *plugins, const char *usual)
{
    component *task = &config->task;
    *task = component_begin(all, plugins, "task", TH_KIND_TASK, task_keys, usual);
    if (task->plugin)
        options_default(task->options, "plugin", task->plugin->name);
    options_complete(task->options);
    if (!task->plugin) {
        if (options_find(task->options, "plugin")->given && !options_text(task->options, "plugin"))
            options_problem(task->options, "plugin", "the value is empty");
        return;
    }
    const th_task *table = &task->plugin->task;
    config->train.target_kind = config->eval.target_kind = table->target_kind;
    if (table->target_kind > TH_TARGET_ANY)
        options_problem(task->options, "plugin", "its table has no known `target_kind`");
    if (options_real(config->model.options, "label_smoothing") > 0 &&
        !(table->flags & TH_TASK_SMOOTHS_LABELS))
        options_problem(config->model.options, "label_smoothing",
                        "the task %s has no labels that it could smooth", task->plugin->name);
}

static void read_folder(run_config *config, settings *all)
{
    if (!options_text(config->run, "name")) {
        char *name = url_name(all->source);
        char *extension = strrchr(name, '.');
        if (extension && extension > name)
            *extension = 0;
        options_give(config->run, "name", name, config->run->origin);
        free(name);
    }
    const char *name = options_text(config->run, "name");
    const char *output = options_text(config->run, "output");
    if (!name || !url_name_is_safe(name) || !text_is_utf8(name))
        options_problem(config->run, "name", "it must name a folder below `output`");
    else if (output)
        config->folder = pool_keep(&all->memory, url_join(output, name));
}

/* Reads an item of `key` that is a positive amount of training or of time. */
static quantity read_interval(const options *section, const char *key, const char *text)
{
    quantity interval;
    th_error error;
    if (quantity_parse(text, UNITS_OF_TRAINING | UNIT_SECONDS, &interval, &error) != TH_OK)
        options_problem(section, key, "%s", error.message);
    else if (interval.amount == 0)
        options_problem(section, key, "it must be above 0");
    return interval;
}

static void read_checkpoint(run_config *config, settings *all)
{
    options *keys = options_from_section(all, "checkpoint", checkpoint_keys, NULL, false);
    if (options_text(config->run, "early_stop") && config->eval.section)
        options_default(keys, "best", DEFAULT_BEST);
    if (options_text(config->run, "target_accuracy") && config->eval.section)
        options_default(keys, "best", "eval/" HEADLINE_METRIC);
    if (!config->eval.section && !options_find(keys, "best")->given) /* whatever the run has kept */
        options_give(keys, "best", "", keys->origin);
    options_complete(config->checkpoint = keys);
    text_list every = options_texts(keys, "every");
    bool never = every.count == 1 && strcasecmp(every.items[0], "never") == 0;
    for (size_t i = 0; i < every.count && !never; i++)
        config->checkpoint_every[i] = read_interval(keys, "every", every.items[i]);

    const th_option *number = TH_OPTION("keep", TH_OPTION_INTEGER, "", .range = "[1, inf)");
    const char *keep = options_text(keys, "keep");
    value count = {.integer = KEEP_ALL};
    th_error error;
    if (keep && strcasecmp(keep, "all") != 0 && value_parse(number, keep, &count, &error) != TH_OK)
        options_problem(keys, "keep", "expected `all`, or a whole number from 1");
    config->keep = count.integer;

    const char *resume = options_text(keys, "resume");
    config->never_resume = resume && strcasecmp(resume, "never") == 0;
    if (resume && !config->never_resume && strcasecmp(resume, "auto") != 0)
        config->resume_url = resume;
    if (config->resume_url && !strpbrk(config->resume_url, "/.-"))
        options_problem(keys, "resume", "expected auto, never, or a checkpoint's path or URL");
}

static void read_backend(run_config *config, settings *all, registry *plugins)
{
    const char *name = options_text(config->run, "backend");
    if (!name)
        return;
    if (strcasecmp(name, "auto") == 0) {
        config->automatic = backend_choose(plugins, &all->memory);
        name = config->automatic.name;
    }
    const origin where = options_find(config->run, "backend")->origin;
    config->backend = read_named(all, plugins, TH_KIND_BACKEND, name, where);
    if (config->backend.plugin && config->backend.plugin->backend.probe)
        config->reference_backend =
            read_named(all, plugins, TH_KIND_BACKEND, backend_reference_backend(plugins), where);
}

static void read_loggers(run_config *config, settings *all, registry *plugins)
{
    const option *chosen = options_find(config->run, "loggers");
    text_list names = options_texts(config->run, "loggers");
    components *loggers = &config->loggers;
    loggers->items = pool_keep(&all->memory, memory_new(names.count * sizeof *loggers->items));
    buffer used = {0};
    for (size_t i = 0; i < names.count; i++) {
        const text_list earlier = {names.items, i, i};
        if (text_list_has(&earlier, text_lower(names.items[i])))
            options_problem(config->run, "loggers", "it names %s twice", names.items[i]);
        if (!chosen->given && registry_refusal(plugins, TH_KIND_LOGGER, names.items[i]))
            continue; /* the default is what the site leaves of it */
        loggers->items[loggers->count++] =
            read_named(all, plugins, TH_KIND_LOGGER, names.items[i], chosen->origin);
        buffer_join(&used, ", ", names.items[i]);
    }
    if (!chosen->given)
        options_give(config->run, "loggers", used.data ? used.data : "", chosen->origin);
    free(used.data);
}

/* [logger.NAME] and [backend.NAME] are checked although the run may not use them. */
static void check_named_sections(settings *all, registry *plugins)
{
    for (size_t i = 0; i < all->entries.count; i++) {
        const entry *each = all->entries.items[i];
        const char *logger = text_after(each->section, "logger.");
        const char *name = logger ? logger : text_after(each->section, "backend.");
        uint32_t kind = logger ? TH_KIND_LOGGER : TH_KIND_BACKEND;
        if (name && each == settings_find(all, each->section, NULL) &&
            !registry_refusal(plugins, kind, name))
            read_named(all, plugins, kind, name, each->origin);
    }
}

static void check_needs(const run_config *config)
{
    const struct {
        const options *section;
        const char *key;
    } need_eval[] = {{config->run, "target_accuracy"},
                     {config->run, "early_stop"},
                     {config->checkpoint, "best"},
                     {config->schedule.options, "monitor"}};
    for (size_t i = 0; i < TH_COUNT(need_eval) && !config->eval.section; i++)
        if (options_text(need_eval[i].section, need_eval[i].key))
            options_problem(need_eval[i].section, need_eval[i].key, "it needs an [eval] section");

    const options *model = config->model.options;
    if (config->model.plugin && options_texts(model, "skip_weights").count &&
        !options_text(model, "weights"))
        options_problem(model, "skip_weights", "it needs `weights`");
    if (config->model.plugin && !options_texts(model, "lora").count) {
        const option *rank = options_find(model, "lora_rank"); /* which config.ini always has */
        if (rank->given && rank->text && !text_equal(rank->text, rank->declared->fallback))
            options_problem(model, "lora_rank", "it needs `lora`");
        if (options_text(model, "lora_alpha"))
            options_problem(model, "lora_alpha", "it needs `lora`");
    }

    const options *optimizer = config->optimizer.options;
    if (config->optimizer.plugin && !options_find(optimizer, "lr"))
        options_problem(optimizer, "plugin", "it does not declare the option `lr`");
}

void run_config_read_place(run_config *config, settings *all)
{
    *config = (run_config){.run = read_plain(all, "run", run_keys)};
    read_folder(config, all);
    read_checkpoint(config, all);
}

void run_config_read(run_config *config, settings *all, registry *plugins)
{
    *config = (run_config){.run = read_plain(all, "run", run_keys)};
    read_folder(config, all);
    read_backend(config, all, plugins);
    config->train.batch_size = splits_batch_size(config, config->run);
    config->threads = (int)options_integer(config->run, "threads");
    if (!config->threads)
        config->threads = cores_per_rank();
    const char *stop_after = options_text(config->run, "stop_after");
    if (stop_after)
        config->stop_after = read_interval(config->run, "stop_after", stop_after);

    config->model = component_read(all, plugins, "model", TH_KIND_MODEL, model_keys,
                                   settings_implied(all, "model", "plugin"));
    run_config_read_task(config, all, plugins, DEFAULT_TASK);
    config->optimizer = component_read(all, plugins, "optimizer", TH_KIND_OPTIMIZER, optimizer_keys,
                                       DEFAULT_OPTIMIZER);
    read_groups(config, all, plugins);
    config->schedule =
        component_read(all, plugins, "schedule", TH_KIND_SCHEDULE, schedule_keys, DEFAULT_SCHEDULE);
    splits_read(config, all, plugins);
    read_checkpoint(config, all);
    config->cache = read_plain(all, "cache", cache_keys);
    read_loggers(config, all, plugins);
    check_named_sections(all, plugins);
    check_needs(config);
}

static void write_section(const options *section, buffer *into)
{
    if (!section || !section->count)
        return;
    buffer_print(into, "%s%s\n", into->bytes ? "\n" : "", section->label);
    options_write(section, into);
}

void run_config_write(const run_config *config, buffer *into)
{
    const options *const sections[] = {config->run,
                                       config->model.options,
                                       config->task.options,
                                       config->optimizer.options,
                                       config->schedule.options,
                                       config->train.dataset.options,
                                       config->eval.dataset.options,
                                       config->checkpoint,
                                       config->cache,
                                       config->backend.options};
    for (size_t i = 0; i < TH_COUNT(sections); i++)
        write_section(sections[i], into);
    for (size_t i = 0; i < config->groups.count; i++)
        write_section(config->groups.items[i].options, into);
    for (size_t i = 0; i < config->loggers.count; i++)
        write_section(config->loggers.items[i].options, into);
}
