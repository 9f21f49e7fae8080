/* The options with which a plugin is tested. */
#include "base/message.h"
#include "config/run_keys.h"
#include "config/transforms.h"
#include "selftest.h"

#include <strings.h>

static const struct {
    const char *section; /* NULL for [KIND.NAME] */
    const th_option *const *keys;
} places[KIND_COUNT + 1] = {
    [TH_KIND_MODEL] = {"model", model_keys},
    [TH_KIND_TASK] = {"task", task_keys},
    [TH_KIND_OPTIMIZER] = {"optimizer", optimizer_keys},
    [TH_KIND_SCHEDULE] = {"schedule", schedule_keys},
    [TH_KIND_DATASET] = {"train", train_keys},
    [TH_KIND_STORE] = {NULL, store_keys},
};

static const origin made_up = {"selftest", 0};

const th_option *const *host_keys_of(uint32_t kind)
{
    return places[kind].keys;
}

static void make_up(options *all, const th_option *declared)
{
    static const char *const guesses[] = {"8", "1", "0.5", "8ba", "8s"};
    for (size_t i = 0; i < TH_COUNT(guesses) && declared->type != TH_OPTION_TEXT; i++) {
        value parsed;
        th_error ignored;
        if (value_parse(declared, guesses[i], &parsed, &ignored) != TH_OK)
            continue;
        buffer items = {0};
        for (uint32_t item = 0; item < MAX(declared->min_items, 1); item++)
            buffer_join(&items, ", ", guesses[i]);
        options_give(all, declared->name, kept(items.data), made_up);
        message_info("testing %s with %s = %s", all->label, declared->name, items.data);
        return;
    }
}

/* The transform's arguments in [train] transforms, or NULL. */
static options *arguments_of(const plugin *transform)
{
    const options *train =
        options_from_section(&tested.space->settings, "train", train_keys, NULL, true);
    components listed_there = transforms_read(train, tested.space->plugins);
    for (size_t i = 0; i < listed_there.count; i++)
        if (listed_there.items[i].plugin == transform)
            return listed_there.items[i].options;
    return NULL;
}

static options *read_section(const plugin *part)
{
    settings *all = &tested.space->settings;
    const th_option *const *keys = places[part->kind].keys;
    const char *section = places[part->kind].section;
    if (!section)
        section = kept(text_format("%s.%s", module_kind_name(part->kind), part->name));
    const char *named = settings_value(all, section, "plugin");
    bool its_own = named ? strcasecmp(named, part->name) == 0 : part == tested.plugin;
    options *read = its_own || !keys
                        ? options_from_section(all, section, keys, part->options, false)
                        : options_new(all, part->name, made_up, keys, part->options);
    if (keys)
        options_give(read, "plugin", part->name, made_up);
    if (part->kind == TH_KIND_DATASET && tested.url)
        options_give(read, "source", tested.url, made_up);
    if (part->kind == TH_KIND_DATASET && !options_text(read, "source"))
        options_find(read, "source")->given = true; /* its suite asks for the URL */
    return read;
}

options *options_for(const plugin *part)
{
    options *read = part->kind == TH_KIND_TRANSFORM ? arguments_of(part) : NULL;
    if (read)
        return read;
    read = part->kind == TH_KIND_TRANSFORM
               ? options_new(&tested.space->settings, part->name, made_up, NULL, part->options)
               : read_section(part);
    for (const option *one = read->items; one < read->items + read->count; one++)
        if (!one->given && (one->declared->flags & TH_OPTION_REQUIRED))
            make_up(read, one->declared);
    if (!read->origin.source)
        read->origin = made_up;
    options_complete(read);
    return read;
}
