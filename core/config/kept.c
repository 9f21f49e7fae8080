#include "config/kept.h"

#include <strings.h>

#define PLUGIN_KEY "plugin.name"

/* Takes over the text. */
static void keep(json_t *kept, const char *section, const char *key, char *text)
{
    char *name = text_format("%s.%s", section, key);
    json_object_set_new(kept, name, json_printable(text));
    free(name);
    free(text);
}

void kept_note_plugin(json_t *kept, const char *section, const char *plugin_name)
{
    keep(kept, section, PLUGIN_KEY, text_copy(plugin_name));
}

static void keep_option(json_t *kept, const options *all, const option *one)
{
    if (!one->given && !(one->declared->flags & (TH_OPTION_SECRET | TH_OPTION_LOCATION)))
        keep(kept, all->section, one->declared->name, option_canonical(one));
}

static void keep_component(json_t *kept, const component *part)
{
    const options *all = part->options;
    kept_note_plugin(kept, all->section, part->plugin->name);
    for (const option *one = all->items; one < all->items + all->count; one++)
        keep_option(kept, all, one);
}

static void keep_split(json_t *kept, const split_config *split)
{
    keep_component(kept, &split->dataset);
    for (size_t i = 0; i < split->transforms.count; i++)
        keep_component(kept, &split->transforms.items[i]);
}

json_t *kept_describe(const run_config *config)
{
    static const char *const of_run[] = {"seed", "batch_size", "precision", "microbatch",
                                         "recompute"};
    json_t *kept = json_object();
    for (size_t i = 0; i < TH_COUNT(of_run); i++)
        keep_option(kept, config->run, options_find(config->run, of_run[i]));
    keep_option(kept, config->checkpoint, options_find(config->checkpoint, "best"));
    keep_component(kept, &config->model);
    keep_component(kept, &config->task);
    keep_component(kept, &config->optimizer);
    for (size_t i = 0; i < config->groups.count; i++)
        keep_component(kept, &config->groups.items[i]);
    keep_component(kept, &config->schedule);
    keep_split(kept, &config->train);
    if (config->eval.section)
        keep_split(kept, &config->eval);
    return kept;
}

static const char *look_up(const settings *all, const char *section, const char *key)
{
    char *name = text_format("%s.%s", section, key);
    const char *text = json_member_text(all->kept, name);
    free(name);
    return text;
}

const char *kept_default(const settings *all, const char *section, const char *plugin_name,
                         const char *key)
{
    if (!all->kept || !section)
        return NULL;
    const char *earlier = look_up(all, section, PLUGIN_KEY);
    return plugin_name && earlier && strcasecmp(plugin_name, earlier) != 0
               ? NULL
               : look_up(all, section, key);
}
