#include "profile.h"

#include <string.h>
#include <strings.h>
#include <unistd.h>

#define PROFILE "profile "

struct profile_entry {
    struct profile_entry *next;
    const char *key;
    const char *value;
    bool in_config;
};

/* `heading` is what follows the '['. The config file says [KIND NAME], but [default]; the
 * credentials file, whose `kind` is "", only [NAME]. */
static bool is_heading(web_arena *arena, const char *heading, const char *kind, const char *name)
{
    const char *title = web_trim(arena, heading, strcspn(heading, "]"));
    if (!*kind || (web_equal(kind, PROFILE) && web_equal(title, "default")))
        return web_equal(title, name);
    if (!web_starts_with(title, kind))
        return false;
    title += strlen(kind);
    title += strspn(title, " \"'");
    return web_equal(web_copy(arena, title, strcspn(title, "\"'")), name);
}

/* Returns the key as it is written. */
static const char *add_entry(web_arena *arena, const char *line, const char *parent, bool in_config,
                             profile *loaded)
{
    size_t key_length = strcspn(line, "=:");
    const char *key = web_trim(arena, line, key_length);
    struct profile_entry *entry = line[key_length] ? web_allocate(arena, sizeof *entry) : NULL;
    if (!entry)
        return key;
    const char *value = line + key_length + 1;
    *entry = (struct profile_entry){loaded->entries,
                                    parent ? web_format(arena, "%.64s.%s", parent, key) : key,
                                    web_trim(arena, value, strlen(value)), in_config};
    loaded->entries = entry;
    return key;
}

static void parse(web_arena *arena, const char *text, const char *kind, profile *loaded)
{
    bool inside = false;
    const char *key = NULL;
    size_t key_indent = SIZE_MAX; /* a line that is indented further belongs to the key above */
    for (size_t length; *text; text += length + (text[length] != 0)) {
        length = strcspn(text, "\r\n");
        size_t indent = strspn(text, " \t");
        const char *line = web_trim(arena, text, length);
        if (*line == '[') {
            inside = is_heading(arena, line + 1, kind, loaded->name);
            loaded->exists |= inside;
            key_indent = SIZE_MAX;
        } else if (!inside || strchr("#;", *line)) {
            continue;
        } else if (indent > key_indent) {
            add_entry(arena, line, key, *kind, loaded);
        } else {
            key = add_entry(arena, line, NULL, *kind, loaded);
            key_indent = indent;
        }
    }
}

static th_status load_file(web_arena *arena, const char *kind, profile *loaded, th_error *error)
{
    const char *path =
        *kind ? web_either(web_variable("AWS_CONFIG_FILE"), "~/.aws/config")
              : web_either(web_variable("AWS_SHARED_CREDENTIALS_FILE"), "~/.aws/credentials");
    if (web_starts_with(path, "~/"))
        path = web_format(arena, "%s%s", web_variable("HOME"), path + 1);
    if (access(path, F_OK) != 0)
        return web_arena_check(arena, error);
    const char *text;
    TH_TRY(web_read_file(arena, path, &text, error));
    parse(arena, text, kind, loaded);
    return web_arena_check(arena, error);
}

th_status profile_load(web_arena *arena, const char *name, profile *loaded, th_error *error)
{
    *loaded = (profile){.name = name};
    TH_TRY(load_file(arena, PROFILE, loaded, error));
    return load_file(arena, "", loaded, error);
}

th_status profile_load_services(web_arena *arena, const profile *owner, profile *loaded,
                                th_error *error)
{
    *loaded = (profile){.name = profile_value(owner, "services")};
    if (!*loaded->name)
        return TH_OK;
    TH_TRY(load_file(arena, "services ", loaded, error));
    if (!loaded->entries)
        return th_fail(error, TH_INVALID,
                       "the profile \"%s\" names [services %s], which ~/.aws/config lacks; add it",
                       owner->name, loaded->name);
    return TH_OK;
}

static const struct profile_entry *find(const profile *loaded, const char *key)
{
    const struct profile_entry *entry = loaded->entries;
    while (entry && strcasecmp(entry->key, key) != 0)
        entry = entry->next;
    return entry;
}

const char *profile_value(const profile *loaded, const char *key)
{
    const struct profile_entry *entry = find(loaded, key);
    return entry ? entry->value : "";
}

bool profile_has_in_credentials(const profile *loaded, const char *key)
{
    const struct profile_entry *entry = find(loaded, key);
    return entry && *entry->value && !entry->in_config;
}

const char *profile_setting(const profile *loaded, const char *variable)
{
    return web_either(web_variable(variable), profile_value(loaded, variable + strlen("AWS_")));
}
