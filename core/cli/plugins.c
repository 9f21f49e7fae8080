/* trainhost plugins and trainhost keys: what the plugins and the host declare. */
#include "base/json.h"
#include "base/message.h"
#include "commands.h"
#include "config/run_keys.h"

#include <strings.h>

static json_t *describe_option(const th_option *declared)
{
    return json_pack(
        "{so so so so so so sb sb}", "name", json_printable(declared->name), "type",
        json_string(value_type_name(declared).text), "default", json_printable(declared->fallback),
        "range", json_printable(declared->range), "choices", json_printable(declared->choices),
        "help", json_printable(declared->help), "required", declared->flags & TH_OPTION_REQUIRED,
        "secret", declared->flags & TH_OPTION_SECRET);
}

static json_t *describe_options(const th_option *const *all)
{
    json_t *declared = json_array();
    for (; *all; all++)
        json_array_append_new(declared, describe_option(*all));
    return declared;
}

/* A plugin that cannot be used has an "error" in place of its summary and options. */
static json_t *describe_plugin(registry *plugins, uint32_t kind, const char *name)
{
    json_t *about = json_pack("{ss ss}", "kind", module_kind_name(kind), "name", name);
    const plugin *loaded;
    th_error error;
    if (registry_load(plugins, kind, name, &loaded, &error) != TH_OK) {
        json_object_set_new(about, "error", json_printable(error.message));
        return about;
    }

    json_object_set_new(about, "summary", json_printable(loaded->summary));
    json_object_set_new(about, "path", json_printable(loaded->path));
    json_object_set_new(about, "options", describe_options(loaded->options));
    return about;
}

/* `wanted` is a name, or <kind>_<name>; NULL for all. */
static th_status find_plugins(registry *plugins, const char *wanted, json_t *found, th_error *error)
{
    text_list every_name = {0};
    for (uint32_t kind = 1; kind <= KIND_COUNT; kind++) {
        text_list names = registry_names(plugins, kind);
        for (size_t i = 0; i < names.count; i++) {
            char *full = text_format("%s_%s", module_kind_name(kind), names.items[i]);
            if (!wanted || strcasecmp(wanted, names.items[i]) == 0 || strcasecmp(wanted, full) == 0)
                json_array_append_new(found, describe_plugin(plugins, kind, names.items[i]));
            *list_add(&every_name) = names.items[i];
            free(full);
        }
        free(names.items);
    }
    th_status status = TH_OK;
    if (wanted && json_array_size(found) == 0) {
        speller spelling = {.wrong = wanted};
        for (size_t i = 0; i < every_name.count; i++)
            speller_consider(&spelling, every_name.items[i]);
        status = th_fail(error, TH_INVALID, "there is no plugin \"%s\"%s", wanted,
                         speller_hint(&spelling).text);
    }
    text_list_free(&every_name);
    return status;
}

static void print_option(const json_t *declared)
{
    static const char *const details[] = {"choices", "range", "default"};
    buffer facts = {0};
    buffer_join(&facts, "", json_member_text(declared, "type"));
    for (size_t i = 0; i < TH_COUNT(details); i++)
        if (json_member_text(declared, details[i]))
            buffer_print(&facts, "; %s %s", details[i], json_member_text(declared, details[i]));
    if (json_is_true(json_object_get(declared, "required")))
        buffer_print(&facts, "; required");
    message_result("  %-18s %s (%s)", json_member_text(declared, "name"),
                   json_member_text(declared, "help"), facts.data);
    free(facts.data);
}

static void print_options(const json_t *about)
{
    const json_t *declared = json_object_get(about, "options");
    for (size_t i = 0; i < json_array_size(declared); i++)
        print_option(json_array_get(declared, i));
}

static void print_json(const json_t *found)
{
    json_dumpf(found, stdout, JSON_INDENT(2));
    putchar('\n');
}

static void print_plugin(const json_t *about, bool in_full)
{
    const char *failure = json_member_text(about, "error");
    message_result("%-10s %-12s %s%s", json_member_text(about, "kind"),
                   json_member_text(about, "name"), failure ? "unusable: " : "",
                   failure ? failure : json_member_text(about, "summary"));
    if (in_full)
        print_options(about);
}

static th_status run_plugins(workspace *space, const arguments *given, th_error *error)
{
    const char *wanted = given->words.count ? given->words.items[0] : NULL;
    json_t *found = json_array();
    th_status status = find_plugins(space->plugins, wanted, found, error);
    const char *failure = json_member_text(json_array_get(found, 0), "error");
    if (wanted && failure && json_array_size(found) == 1)
        status = th_fail(error, TH_INVALID, "%s", failure);
    if (status == TH_OK && given->flags[FLAG_JSON]) {
        print_json(found);
    } else if (status == TH_OK) {
        for (size_t i = 0; i < json_array_size(found); i++)
            print_plugin(json_array_get(found, i), wanted != NULL);
    }
    json_decref(found);
    return status;
}

const command plugins_command = {
    .name = "plugins",
    .usage = "plugins [NAME]",
    .summary = "list the plugins, or one's options",
    .flags = FLAG_BIT(FLAG_JSON),
    .most_words = 1,
    .run = run_plugins,
};

static void add_section(json_t *found, const char *wanted, key_section section)
{
    if (!wanted || (strncasecmp(wanted, section.name, strcspn(section.name, ".")) == 0 &&
                    strcspn(wanted, ".") == strcspn(section.name, ".")))
        json_array_append_new(found, json_pack("{ss so}", "section", section.name, "options",
                                               describe_options(section.keys)));
}

static th_status run_keys_command(workspace *space, const arguments *given, th_error *error)
{
    (void)space;
    const char *wanted = given->words.count ? given->words.items[0] : NULL;
    json_t *found = json_array();
    for (const key_section *each = key_sections; each->name; each++)
        add_section(found, wanted, *each);
    add_section(found, wanted, (key_section){"store.NAME", store_keys});
    add_section(found, wanted, (key_section){"site", site_keys});
    size_t count = json_array_size(found);
    if (count && given->flags[FLAG_JSON])
        print_json(found);
    for (size_t i = 0; i < count && !given->flags[FLAG_JSON]; i++) {
        message_result("[%s]", json_member_text(json_array_get(found, i), "section"));
        print_options(json_array_get(found, i));
    }
    json_decref(found);
    return count ? TH_OK
                 : th_fail(error, TH_INVALID,
                           "the host has no keys in [%s]; `trainhost keys` shows its sections, and "
                           "`trainhost plugins NAME` a plugin's options",
                           wanted);
}

const command keys_command = {
    .name = "keys",
    .usage = "keys [SECTION]",
    .summary = "list the host's own keys of run.ini and site.ini",
    .flags = FLAG_BIT(FLAG_JSON),
    .most_words = 1,
    .run = run_keys_command,
};
