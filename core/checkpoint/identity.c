/* {"settings": {"section.key": "value"}, "defaults": {"section.key": true}, "data": {"train": PLAN,
 * "eval": PLAN}, "kept": DEFAULTS, "doubts": 1, "graphs": {"version": "1.1.0", "model": "hash",
 * "task": "hash", "optimizer": "hash"}, "class_counts": [1, 2], "trained_whole": [NAME],
 * "recomputes": true}. 1.0 wrote only the first three. train/run_pins.h adds "pins".
 *
 * A key that only one side has counts unless it holds its default there, so an option that a later
 * version adds does not estrange older runs. */
#include "checkpoint/identity.h"

#include "base/secret.h"
#include "checkpoint/layout.h"
#include "config/kept.h"
#include "config/transforms.h"
#include "config/url.h"
#include "plugin/defaults.h"

#include <inttypes.h>

#define MOST_DIFFERENCES 8

/* Frees the text. */
static void add_setting(json_t *identity, const char *section, const char *name, char *text,
                        bool is_default)
{
    char *key = text_format("%s.%s", section, name);
    json_object_set_new(json_object_get(identity, "settings"), key, json_printable(text));
    if (is_default)
        json_object_set_new(json_object_get(identity, "defaults"), key, json_true());
    free(key);
    free(text);
}

/* Options with any of the flags `left_out` do not count. */
static void add_component(json_t *identity, const char *section, const component *part,
                          uint32_t left_out)
{
    const options *all = part->options;
    for (const option *one = all->items; one < all->items + all->count; one++)
        if (one->count && !(one->declared->flags & (left_out | TH_OPTION_SECRET)))
            add_setting(identity, section, one->declared->name, option_canonical(one), !one->given);
    add_setting(identity, section, "plugin", text_copy(part->plugin->name),
                part->plugin->kind == TH_KIND_TASK && default_is_task(part->plugin->name));
}

static void add_split(json_t *identity, const split *data)
{
    const char *section = data->config->section;
    add_component(identity, section, &data->config->dataset,
                  TH_OPTION_PER_SPLIT | TH_OPTION_LOCATION);
    add_setting(identity, section, "channels", text_format("%" PRId64, data->transforms.channels),
                false);
    add_setting(identity, section, "transforms", transforms_canonical(&data->config->transforms),
                false);
    static const char *const of_order[] = {"shuffle", "batches", "drop_last"};
    for (size_t i = 0; i < TH_COUNT(of_order); i++)
        add_setting(identity, section, of_order[i],
                    option_canonical(options_find(data->config->dataset.options, of_order[i])),
                    false);
    json_object_set_new(json_object_get(identity, "data"), section, plan_describe(data));
}

static json_t *describe_graphs(const engine *model)
{
    return json_pack("{ss so so so}", "version", TRAINHOST_VERSION, "model",
                     json_sprintf("%08x", model->model_hash), "task",
                     json_sprintf("%08x", model->task_hash), "optimizer",
                     json_sprintf("%08x", model->optimizer_hash));
}

static void add_class_counts(json_t *identity, const th_task_context *task)
{
    if (!task->class_counts)
        return;
    json_t *counts = json_array();
    for (int64_t k = 0; k < task->classes; k++)
        json_array_append_new(counts, json_integer(task->class_counts[k]));
    json_object_set_new(identity, "class_counts", counts);
}

const json_t *identity_class_counts(const json_t *identity)
{
    return json_object_get(identity, "class_counts");
}

static void add_trained_whole(json_t *identity, const engine *model)
{
    if (!model->variables.lora_scale)
        return;
    json_t *names = json_array();
    for (size_t i = 0; i < model->config->trained_whole.count; i++)
        json_array_append_new(names, json_string(model->config->trained_whole.items[i]));
    json_object_set_new(identity, "trained_whole", names);
}

json_t *identity_trained_whole(const json_t *identity)
{
    return json_object_get(identity, "trained_whole");
}

bool identity_recomputes(const json_t *identity)
{
    return json_is_true(json_object_get(identity, "recomputes"));
}

json_t *identity_describe(const engine *model, int doubts)
{
    const run_config *config = model->config;
    const split *train = model->train, *eval = model->eval;
    json_t *identity =
        json_pack("{s{} s{} so si so s{}}", "settings", "defaults", "kept", kept_describe(config),
                  "doubts", doubts, "graphs", describe_graphs(model), "data");
    add_setting(identity, "run", "seed", option_canonical(options_find(config->run, "seed")),
                false);
    add_setting(identity, "run", "batch_size", text_format("%" PRId64, config->train.batch_size),
                false);
    add_component(identity, "model", &config->model, 0);
    if (config->model_file.bytes) /* where it is stored does not count */
        add_setting(identity, "model", MODEL_FILE_KEY,
                    text_format("%" PRIu64 " bytes with the CRC-32C %08x", config->model_file.bytes,
                                config->model_file.crc32c),
                    false);
    add_setting(identity, "model", "classes", text_format("%" PRId64, model->task->context.classes),
                false);
    add_trained_whole(identity, model);
    if (model->recomputes)
        json_object_set_new(identity, "recomputes", json_true());
    add_component(identity, "task", &config->task, 0);
    add_class_counts(identity, &model->task->context);
    add_component(identity, "optimizer", &config->optimizer, 0);
    for (size_t i = 0; i < config->groups.count; i++)
        add_component(identity, config->groups.items[i].options->section, &config->groups.items[i],
                      0);
    add_component(identity, "schedule", &config->schedule, 0);
    add_split(identity, train);
    if (train->rules.shuffle) {
        add_setting(identity, "train", "lanes", text_format("%" PRId64, train->rules.lanes), false);
        add_setting(identity, "train", "shuffle_window",
                    text_format("%" PRId64, train->rules.window), false);
    }
    if (eval)
        add_split(identity, eval);
    if (config->train.holdout)
        add_setting(identity, "eval", "holdout",
                    text_copy(holdout_text(config->train.holdout).text), false);
    return identity;
}

static const char *setting_of(const json_t *identity, const char *key)
{
    return json_member_text(json_object_get(identity, "settings"), key);
}

int identity_doubts(const json_t *identity)
{
    return (int)json_integer_value(json_object_get(identity, "doubts"));
}

/* 1.0 marked only some of its defaults, and did not record `best`. */
static json_t *kept_by_1_0(const json_t *identity)
{
    static const char *const unmarked[] = {"eval.shuffle", "eval.transforms"};
    static const char *const sections[] = {"model", "optimizer", "schedule", "train", "eval"};
    json_t *kept = json_pack("{ss}", "checkpoint.best", "");
    const json_t *values = json_object_get(identity, "settings"), *ignored;
    const char *key;
    json_object_foreach (json_object_get(identity, "defaults"), key, ignored) {
        json_object_set(kept, key, json_object_get(values, key));
        const char *name = text_after(key, "train.");
        char *inherited = text_format("eval.%s", name ? name : "");
        if (json_equal(json_object_get(values, inherited), json_object_get(values, key)))
            json_object_set(kept, inherited, json_object_get(values, key));
        free(inherited);
    }
    for (size_t i = 0; i < TH_COUNT(unmarked); i++)
        json_object_set(kept, unmarked[i], json_object_get(values, unmarked[i]));
    for (size_t i = 0; i < TH_COUNT(sections); i++) {
        char *name = text_format("%s.plugin", sections[i]);
        if (setting_of(identity, name))
            kept_note_plugin(kept, sections[i], setting_of(identity, name));
        free(name);
    }
    return kept;
}

json_t *identity_kept(const json_t *identity)
{
    json_t *kept = json_object_get(identity, "kept");
    return kept ? json_incref(kept) : kept_by_1_0(identity);
}

const json_t *identity_plan(const json_t *identity, const char *section)
{
    return json_object_get(json_object_get(identity, "data"), section);
}

bool identity_is_resized(const json_t *stored, const json_t *current, const char *section)
{
    return plan_is_resized(identity_plan(stored, section), identity_plan(current, section));
}

/* A stored value may show more of its secrets than is shown now. */
static bool is_same_value(const char *was, const char *is)
{
    char *as_list = secret_redact(was), *as_url = secret_redact_value(was);
    bool same = text_equal(was, is) || text_equal(as_list, is) || text_equal(as_url, is);
    free(as_list);
    free(as_url);
    return same;
}

bool identity_agrees(const json_t *stored, const json_t *current, const char *key)
{
    const char *was = setting_of(stored, key);
    const char *is = setting_of(current, key);
    if (was && is)
        return is_same_value(was, is);
    return (!was && !is) ||
           json_object_get(json_object_get(was ? stored : current, "defaults"), key);
}

bool identity_has_same_optimizers(const json_t *stored, const json_t *current)
{
    bool same = true;
    const char *key;
    const json_t *ignored;
    json_object_foreach (json_object_get(current, "settings"), key, ignored)
        if (text_after(key, "optimizer.") && text_ends_with(key, ".plugin"))
            same &= identity_agrees(stored, current, key) ||
                    (!setting_of(stored, key) && setting_of(stored, "optimizer.plugin") &&
                     text_equal(setting_of(stored, "optimizer.plugin"), setting_of(current, key)));
    return same;
}

typedef struct comparison {
    const json_t *stored;
    const json_t *current;
    leniency allowed;
    bool changed;   /* the optimizer, the schedule or a graph differs */
    bool repaired;  /* shards do */
    bool estranged; /* anything else does */
    size_t count;
    buffer lines;
} comparison;

static void compare_setting(comparison *both, const char *key)
{
    bool adjustable = text_after(key, "optimizer.") || text_after(key, "schedule.");
    bool one_evaluates =
        !identity_plan(both->stored, "eval") || !identity_plan(both->current, "eval");
    if (identity_agrees(both->stored, both->current, key) ||
        (adjustable && both->allowed.changes) ||
        (one_evaluates && text_after(key, "eval.") && !text_equal(key, "eval.holdout")) ||
        (text_equal(key, "train.shuffle_window") &&
         identity_is_resized(both->stored, both->current, "train")))
        return;
    const char *was = setting_of(both->stored, key);
    const char *is = setting_of(both->current, key);
    int section_bytes = (int)(strrchr(key, '.') ? strrchr(key, '.') - key : 0);
    both->changed |= adjustable;
    both->estranged |= !adjustable;
    if (both->count++ < MOST_DIFFERENCES)
        buffer_print(&both->lines, "%s  [%.*s] %s was %s, and is now %s", printable_break(),
                     section_bytes, key, key + section_bytes + (key[section_bytes] != 0),
                     text_excerpt(was && *was ? was : "unset").text,
                     text_excerpt(is && *is ? is : "unset").text);
}

/* Other settings give another graph too, and so may another version of the host. */
static void compare_graph(comparison *both, const char *kind)
{
    const json_t *was = json_object_get(both->stored, "graphs");
    const json_t *is = json_object_get(both->current, "graphs");
    if (both->count || both->allowed.changes ||
        !json_equal(json_object_get(was, "version"), json_object_get(is, "version")) ||
        json_equal(json_object_get(was, kind), json_object_get(is, kind)))
        return;
    both->changed = true;
    both->count++;
    buffer_print(&both->lines,
                 "%s  the %s's plugin has been rebuilt, and now computes something else",
                 printable_break(), kind);
}

static void compare_shards(comparison *both, const char *section)
{
    const json_t *was = identity_plan(both->stored, section);
    const json_t *is = identity_plan(both->current, section);
    char *difference = was && is && both->allowed.shards != MEND_ANY
                           ? plan_difference(was, is, both->allowed.shards)
                           : NULL;
    if (!difference)
        return;
    char *in_count = plan_difference(was, is, MEND_ANY);
    buffer_print(&both->lines, "%s  the data of [%s] has changed: %s", printable_break(), section,
                 in_count ? in_count : difference);
    both->count++;
    both->repaired = true;
    free(in_count);
    free(difference);
}

static void refuse(const comparison *both, const char *where, bool foreign, th_error *error)
{
    buffer ways = {0};
    char *model = url_join(where, MODEL_FILE);
    if (foreign)
        buffer_print(&ways,
                     "in place of [checkpoint] resume, set [model] weights = %s to start from its "
                     "weights alone",
                     model);
    else
        buffer_print(&ways, "choose another [run] name");
    if (!foreign && both->estranged)
        buffer_print(&ways, ", under which [model] weights can take a " MODEL_FILE " of this one");
    if (!both->estranged && both->changed)
        buffer_print(&ways, ", or set [checkpoint] accept_changes = true to go on with it");
    if (!both->estranged && both->repaired)
        buffer_print(&ways, ", %s " REPAIR_ADVICE, both->changed ? "and" : "or");
    th_error_set(error, "%s: holds another run; %s. It differs:%s", where, ways.data,
                 both->lines.data);
    free(model);
    free(ways.data);
}

th_status identity_compare(const json_t *stored, const json_t *current, leniency allowed,
                           const char *where, bool foreign, th_error *error)
{
    comparison both = {.stored = stored, .current = current, .allowed = allowed};
    const char *key;
    const json_t *ignored;
    json_object_foreach (json_object_get(current, "settings"), key, ignored)
        compare_setting(&both, key);
    json_object_foreach (json_object_get(stored, "settings"), key, ignored)
        if (!setting_of(current, key))
            compare_setting(&both, key);
    compare_graph(&both, "model");
    compare_graph(&both, "task");
    compare_graph(&both, "optimizer");
    compare_shards(&both, "train");
    compare_shards(&both, "eval");
    if (both.count)
        refuse(&both, where, foreign, error);
    free(both.lines.data);
    return both.count ? TH_INVALID : TH_OK;
}
