#include "config/site.h"

#include "config/ini.h"
#include "config/run_keys.h"
#include "config/syntax.h"
#include "plugin/defaults.h"

#include <strings.h>

const th_option *const site_keys[] = {
    TH_OPTION("stores", TH_OPTION_TEXT, "the stores that runs may use", .max_items = 256),
    TH_OPTION("loggers", TH_OPTION_TEXT, "the loggers that runs may use", .max_items = 256),
    TH_OPTION("plugin_path", TH_OPTION_TEXT, "folders with plugins", .max_items = 256),
    TH_OPTION("user_plugins", TH_OPTION_BOOL, "whether TRAINHOST_PLUGIN_PATH counts",
              .fallback = "true"),
    NULL,
};

bool site_is_prefix_rule(const entry *each)
{
    return each->key && text_after(each->section, "store.") &&
           (text_equal(each->key, "allow") || text_equal(each->key, "allow_read"));
}

static void restrict_kind(const options *keys, const char *key, uint32_t kind, registry *plugins)
{
    const option *rule = options_find(keys, key);
    text_list names = options_texts(keys, key);
    for (size_t i = 0; i < names.count; i++)
        text_lower(names.items[i]);
    if (rule->given)
        registry_restrict(plugins, kind, &names, origin_text(rule->origin).text);
}

static void read_site_section(site *policy, settings *file, registry *plugins)
{
    options *keys = options_from_section(file, "site", site_keys, NULL, false);
    options_complete(keys);
    restrict_kind(keys, "stores", TH_KIND_STORE, plugins);
    restrict_kind(keys, "loggers", TH_KIND_LOGGER, plugins);
    text_list folders = options_texts(keys, "plugin_path");
    for (size_t i = 0; i < folders.count; i++) {
        if (policy->no_user_plugins)
            options_problem(keys, "plugin_path", "an earlier site file sets user_plugins = false");
        else if (*folders.items[i] != '/')
            options_problem(keys, "plugin_path", "a site's folders must be absolute");
        else
            registry_add_path(plugins, folders.items[i]);
    }
    policy->no_user_plugins |= !options_integer(keys, "user_plugins");
}

static void check_prefixes(settings *file, const entry *rule)
{
    text_list prefixes = {0};
    th_error error;
    const char *name = text_after(rule->section, "store.");
    th_status status = syntax_split(rule->value, &prefixes, &error);
    if (text_equal(name, LOCAL_STORE))
        status = th_fail(&error, TH_INVALID, "local files are always allowed");
    for (size_t i = 0; i < prefixes.count && status == TH_OK; i++) {
        char *mark = strstr(prefixes.items[i], "://");
        if (mark)
            *mark = 0;
        if (!mark || !text_equal(default_store_name(text_lower(prefixes.items[i])), name))
            status = th_fail(&error, TH_INVALID, "each prefix must start with %s://", name);
    }
    if (status != TH_OK)
        settings_problem(file, rule->origin, "[%s] %s: %s", rule->section, rule->key,
                         error.message);
    text_list_free(&prefixes);
}

th_status site_add_file(site *policy, const char *path, registry *plugins, th_error *error)
{
    settings *file = memory_new(sizeof *file);
    th_status status = ini_read_file(file, path, error);
    if (status != TH_OK) {
        free(file);
        return status;
    }
    *list_add(&policy->files) = file;
    read_site_section(policy, file, plugins);
    run_keys_check_sections(file, "site");
    for (size_t i = 0; i < file->entries.count; i++)
        if (site_is_prefix_rule(file->entries.items[i]) && file->entries.items[i]->value)
            check_prefixes(file, file->entries.items[i]);
    return settings_report(file, error);
}

void site_free(site *policy)
{
    for (size_t i = 0; i < policy->files.count; i++) {
        settings_free(policy->files.items[i]);
        free(policy->files.items[i]);
    }
    free(policy->files.items);
    *policy = (site){0};
}

static void lock_key(const entry *rule, const char *section, settings *run)
{
    const entry *own = settings_find(run, section, rule->key);
    if (!own)
        settings_put(run, section, rule->key, rule->value, rule->origin)->written = rule->written;
    else if (own->value && !text_equal(own->value, rule->value))
        settings_problem(run, own->origin,
                         "[%s] %s cannot be changed: %s sets it; leave the key out", section,
                         rule->key, origin_text(rule->origin).text);
}

void site_lock(const site *policy, settings *run)
{
    for (size_t i = 0; i < run->entries.count; i++) {
        const entry *own = run->entries.items[i];
        if (site_is_prefix_rule(own))
            settings_problem(run, own->origin, "[%s] %s belongs in site.ini", own->section,
                             own->key);
    }
    for (size_t f = 0; f < policy->files.count; f++)
        for (size_t i = 0; i < policy->files.items[f]->entries.count; i++) {
            const entry *rule = policy->files.items[f]->entries.items[i];
            if (rule->key && !text_equal(rule->section, "site") &&
                !text_after(rule->section, "store."))
                lock_key(rule, rule->section, run);
        }
}

static phrase store_section(const char *name)
{
    phrase section;
    snprintf(section.text, sizeof section.text, "store.%s", name);
    return section;
}

const char *site_store_plugin(const site *policy, const settings *run, const char *name)
{
    const phrase section = store_section(name);
    const settings *decides = run;
    for (size_t f = policy->files.count; f-- > 0;)
        if (settings_find(policy->files.items[f], section.text, NULL))
            decides = policy->files.items[f];
    const char *named = settings_value(decides, section.text, "plugin");
    return named ? named : name;
}

/* The section of a site file under which an instance falls. */
static phrase ruling_section(const settings *file, const char *name, const char *plugin_name)
{
    const phrase own = store_section(name);
    return settings_find(file, own.text, NULL) ? own : store_section(plugin_name);
}

void site_lock_store(const site *policy, const char *name, const char *plugin_name, settings *run)
{
    const phrase own = store_section(name);
    for (size_t f = 0; f < policy->files.count; f++) {
        const settings *file = policy->files.items[f];
        const phrase ruling = ruling_section(file, name, plugin_name);
        for (size_t i = 0; i < file->entries.count; i++) {
            const entry *rule = file->entries.items[i];
            if (rule->key && text_equal(rule->section, ruling.text) && !site_is_prefix_rule(rule))
                lock_key(rule, own.text, run);
        }
    }
}

/* Whether a server might take a segment for "..": also escaped, or with a backslash. */
static bool may_climb(const char *path)
{
    int dots = 0; /* in this segment; -1 once it holds anything else */
    for (const char *at = path;;) {
        bool escaped_slash = strncasecmp(at, "%2f", 3) == 0 || strncasecmp(at, "%5c", 3) == 0;
        bool escaped_dot = strncasecmp(at, "%2e", 3) == 0;
        if (escaped_slash || strchr("/\\;?#", *at)) {
            if (dots == 2 || !*at)
                return dots == 2;
            dots = 0;
        } else {
            dots = dots >= 0 && (escaped_dot || *at == '.') ? dots + 1 : -1;
        }
        at += escaped_slash || escaped_dot ? 3 : 1;
    }
}

/* A prefix matches whole segments, so `team-a` does not admit `team-ab`. */
static bool rule_admits(const entry *rule, const char *path)
{
    text_list prefixes = {0};
    th_error ignored; /* the file was checked when it was added */
    bool admitted = false;
    if (rule)
        syntax_split(rule->value, &prefixes, &ignored);
    for (size_t i = 0; i < prefixes.count; i++) {
        const char *prefix = strstr(prefixes.items[i], "://") + 3;
        size_t bytes = strlen(prefix) - text_ends_with(prefix, "/");
        admitted |= !bytes || (strncmp(path, prefix, bytes) == 0 && strchr("/", path[bytes]));
    }
    text_list_free(&prefixes);
    return admitted;
}

th_status site_permit(const site *policy, const char *name, const char *plugin_name,
                      const char *path, bool writing, th_error *error)
{
    for (size_t f = 0; f < policy->files.count; f++) {
        const settings *file = policy->files.items[f];
        const phrase ruling = ruling_section(file, name, plugin_name);
        const entry *allow = settings_find(file, ruling.text, "allow");
        const entry *allow_read = settings_find(file, ruling.text, "allow_read");
        if (!allow && !allow_read)
            continue;
        const phrase where = origin_text((allow ? allow : allow_read)->origin);
        if (may_climb(path))
            return th_fail(error, TH_DENIED, "the site allows no \"..\" in a URL (%s)", where.text);
        if (rule_admits(allow, path) || (!writing && rule_admits(allow_read, path)))
            continue;
        buffer allowed = {0};
        if (allow && *allow->value)
            buffer_join(&allowed, ", ", allow->value);
        if (allow_read && *allow_read->value && !writing)
            buffer_join(&allowed, ", ", allow_read->value);
        th_error_set(error, "the site does not allow %s there (%s); it allows %s",
                     writing ? "writing" : "reading", where.text,
                     allowed.data ? allowed.data : "it nowhere on this store");
        free(allowed.data);
        return TH_DENIED;
    }
    return TH_OK;
}
