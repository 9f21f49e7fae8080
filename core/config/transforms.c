#include "config/transforms.h"

#include "config/syntax.h"

#define NAME_LETTERS "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_"

static void give_argument(options *into, char *argument, size_t position)
{
    size_t name_bytes = strspn(argument, NAME_LETTERS);
    char *mark = argument + name_bytes + strspn(argument + name_bytes, " \t");
    const char *name = position < into->count ? into->items[position].declared->name : NULL;
    const char *text = argument;
    if (name_bytes && *mark == '=') {
        text = syntax_unquote(mark + 1);
        argument[name_bytes] = 0;
        name = text_lower(argument);
    }
    const option *known = name ? options_find(into, name) : NULL;
    const bool is_stray_number = known && text == argument &&
                                 known->declared->type == TH_OPTION_CHOICE && *text >= '0' &&
                                 *text <= '9' && !strstr(known->declared->choices, text);
    if (is_stray_number)
        settings_problem(into->owner, into->origin,
                         "%s gets a number for its `%s`; a list goes in [brackets]", into->label,
                         name);
    else if (!name)
        settings_problem(into->owner, into->origin,
                         "%s takes at most %zu argument%s; a list goes in [brackets]", into->label,
                         into->count, into->count == 1 ? "" : "s");
    else if (known && known->given)
        settings_problem(into->owner, into->origin, "%s gets `%s` twice", into->label, name);
    else
        options_give(into, name, text, into->origin);
}

static component read_call(const options *split, const char *call, registry *plugins)
{
    origin where = options_find(split, "transforms")->origin;
    char *name = text_slice(call, strspn(call, NAME_LETTERS));
    const char *rest = call + strlen(name);
    rest += strspn(rest, " \t");
    component transform = {0};
    text_list arguments = {0};
    th_error error = {"write name, or name(arguments), with commas between them"};
    bool well_formed = *name && (!*rest || (*rest == '(' && syntax_is_enclosed(rest)));
    if (!well_formed || syntax_split(rest, &arguments, &error) != TH_OK)
        settings_problem(split->owner, where, "%s transforms: \"%s\": %s", split->label,
                         text_excerpt(call).text, error.message);
    else
        transform.plugin = run_config_load(split->owner, plugins, TH_KIND_TRANSFORM, name, where);
    if (transform.plugin) {
        transform.options = options_new(split->owner, transform.plugin->name, where, NULL,
                                        transform.plugin->options);
        transform.options->section =
            pool_keep(&split->owner->memory, text_format("transform.%s", transform.plugin->name));
        for (size_t i = 0; i < arguments.count; i++)
            give_argument(transform.options, arguments.items[i], i);
        options_complete(transform.options);
    }
    text_list_free(&arguments);
    free(name);
    return transform;
}

static components read_calls(const text_list *calls, const options *split, registry *plugins)
{
    components all = {
        pool_keep(&split->owner->memory, memory_new(calls->count * sizeof(component))), 0};
    for (size_t i = 0; i < calls->count; i++) {
        all.items[all.count] = read_call(split, calls->items[i], plugins);
        all.count += all.items[all.count].plugin != NULL;
    }
    return all;
}

components transforms_read(const options *split, registry *plugins)
{
    const text_list calls = options_texts(split, "transforms");
    return read_calls(&calls, split, plugins);
}

components transforms_parse(const char *text, const options *split, registry *plugins)
{
    text_list calls = {0};
    th_error error;
    if (syntax_split(text, &calls, &error) != TH_OK)
        options_problem(split, "transforms", "%s: %s", text_excerpt(text).text, error.message);
    components all = read_calls(&calls, split, plugins);
    text_list_free(&calls);
    return all;
}

components transforms_fixed(const components *all, const options *split, registry *plugins)
{
    LIST(component) fixed = {0};
    for (const component *each = all->items; each < all->items + all->count; each++) {
        const th_transform *table = &each->plugin->transform;
        char text[1024] = "";
        if (!(table->flags & TH_TRANSFORM_RANDOM))
            *list_add(&fixed) = *each;
        else if (table->fixed_form && !split->owner->problems.count)
            table->fixed_form(&each->options->reader, text, sizeof text);
        const components form = transforms_parse(text, split, plugins);
        for (size_t i = 0; i < form.count; i++)
            *list_add(&fixed) = form.items[i];
    }
    return (components){pool_keep(&split->owner->memory, fixed.count ? fixed.items : memory_new(0)),
                        fixed.count};
}

char *transforms_canonical(const components *all)
{
    buffer text = {0};
    for (size_t t = 0; t < all->count; t++) {
        const options *given = all->items[t].options;
        buffer_join(&text, ", ", all->items[t].plugin->name);
        size_t written = 0;
        for (const option *one = given->items; one < given->items + given->count; one++) {
            if (!one->given || (one->declared->flags & TH_OPTION_SECRET))
                continue;
            char *canonical = option_canonical(one);
            buffer_print(&text, one->count > 1 ? "%s%s=[%s]" : "%s%s=%s", written++ ? ", " : "(",
                         one->declared->name, canonical);
            free(canonical);
        }
        if (written)
            buffer_add(&text, ")", 1);
    }
    return buffer_take(&text);
}
