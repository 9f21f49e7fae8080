/* trainhost site: the policy in force. */
#include "base/message.h"
#include "base/secret.h"
#include "commands.h"
#include "config/run_keys.h"
#include "config/syntax.h"

static void print_enabled(const registry *plugins, uint32_t kind)
{
    text_list names = registry_names(plugins, kind);
    buffer enabled = {0};
    buffer disabled = {0};
    for (size_t i = 0; i < names.count; i++)
        buffer_join(registry_refusal(plugins, kind, names.items[i]) ? &disabled : &enabled, ", ",
                    names.items[i]);
    message_result("%ss enabled: %s", module_kind_name(kind), enabled.data ? enabled.data : "none");
    if (disabled.data)
        message_result("%ss not enabled: %s", module_kind_name(kind), disabled.data);
    free(enabled.data);
    free(disabled.data);
    text_list_free(&names);
}

/* Only a key's plugin knows whether it is a secret; where that cannot be asked, it counts as one.
 */
static bool may_show(const workspace *space, const entry *rule)
{
    const char *dot = strchr(rule->section, '.');
    if (!dot || site_is_prefix_rule(rule))
        return true;
    uint32_t kind = text_after(rule->section, "store.")    ? TH_KIND_STORE
                    : text_after(rule->section, "logger.") ? TH_KIND_LOGGER
                                                           : TH_KIND_BACKEND;
    const char *name = kind == TH_KIND_STORE
                           ? site_store_plugin(&space->policy, &space->settings, dot + 1)
                           : dot + 1;
    const plugin *loaded;
    th_error ignored;
    if (registry_load(space->plugins, kind, name, &loaded, &ignored) != TH_OK)
        return false;
    for (const th_option *const *declared = loaded->options; *declared; declared++)
        if (text_equal((*declared)->name, rule->key))
            return !((*declared)->flags & TH_OPTION_SECRET);
    return kind == TH_KIND_STORE && run_keys_declare(store_keys, rule->key);
}

/* A name that is not installed enables nothing, and may well be misspelt. */
static void check_names(const registry *plugins, const settings *file, const char *key,
                        uint32_t kind)
{
    const entry *rule = settings_find(file, "site", key);
    text_list installed = registry_names(plugins, kind);
    text_list names = {0};
    th_error ignored; /* the file was checked when it was read */
    if (rule)
        syntax_split(rule->value, &names, &ignored);
    for (size_t i = 0; i < names.count; i++)
        if (!text_list_has(&installed, text_lower(names.items[i])))
            message_warning("%s: the %s \"%s\" is not installed", origin_text(rule->origin).text,
                            module_kind_name(kind), names.items[i]);
    text_list_free(&names);
    text_list_free(&installed);
}

static void print_file(const workspace *space, const settings *file)
{
    check_names(space->plugins, file, "stores", TH_KIND_STORE);
    check_names(space->plugins, file, "loggers", TH_KIND_LOGGER);
    message_result("\n%s", file->source);
    for (size_t i = 0; i < file->entries.count; i++) {
        const entry *rule = file->entries.items[i];
        if (!rule->key)
            continue;
        secret_add_urls(rule->value);
        char *shown = settings_shown(rule->value, rule);
        message_result("  line %-3d [%s] %s = %s", rule->origin.line, rule->section, rule->key,
                       may_show(space, rule) ? shown : SECRET_MARK);
        free(shown);
    }
}

static th_status run(workspace *space, const arguments *given, th_error *error)
{
    (void)given;
    for (size_t i = 0; i < space->policy.files.count; i++)
        storage_prepare_sections(space->stores, space->policy.files.items[i]);
    TH_TRY(settings_report(&space->settings, error));
    print_enabled(space->plugins, TH_KIND_STORE);
    print_enabled(space->plugins, TH_KIND_LOGGER);
    message_result("users' plugins: %s", space->policy.no_user_plugins ? "not allowed" : "allowed");
    if (space->policy.files.count == 0)
        message_result("\nNo site file: there is no " SITE_FILE ", and TRAINHOST_SITE is not set.");
    for (size_t i = 0; i < space->policy.files.count; i++)
        print_file(space, space->policy.files.items[i]);
    return TH_OK;
}

const command site_command = {
    .name = "site",
    .usage = "site",
    .summary = "show the site's policy, and the files that it came from",
    .run = run,
};
