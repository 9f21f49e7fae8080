#include "config/component.h"

#include "config/kept.h"

const plugin *run_config_load(settings *all, registry *plugins, uint32_t kind, const char *name,
                              origin where)
{
    const plugin *loaded;
    th_error error;
    if (registry_load(plugins, kind, name, &loaded, &error) != TH_OK)
        settings_problem(all, where, "%s", error.message);
    return loaded;
}

th_status component_blame(const component *part, th_status status, th_error *error)
{
    return th_fail(error, status, "%s: %s %s: %s", origin_text(part->options->origin).text,
                   module_kind_name(part->plugin->kind), part->plugin->name, error->message);
}

component component_begin(settings *all, registry *plugins, const char *section, uint32_t kind,
                          const th_option *const *keys, const char *usual)
{
    const entry *named = settings_find(all, section, "plugin");
    const char *kept = kept_default(all, section, NULL, "plugin");
    const char *name = named ? settings_value(all, section, "plugin") : kept ? kept : usual;
    component part = {0};
    if (name)
        part.plugin = run_config_load(all, plugins, kind, name,
                                      named ? named->origin : (origin){all->source, 0});
    /* Without any name, the unknown key may well be `plugin` misspelt. */
    part.options =
        options_from_section(all, section, keys, part.plugin ? part.plugin->options : NULL,
                             !part.plugin && (named || usual));
    return part;
}

component component_read(settings *all, registry *plugins, const char *section, uint32_t kind,
                         const th_option *const *keys, const char *usual)
{
    component part = component_begin(all, plugins, section, kind, keys, usual);
    options_complete(part.options);
    return part;
}
