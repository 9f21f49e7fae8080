#include "train/workspace.h"

#include "base/message.h"
#include "base/secret.h"
#include "config/ini.h"
#include "config/run_keys.h"
#include "config/url.h"

#include <internal/clock.h>

static const char *nonempty_variable(const char *name)
{
    const char *text = getenv(name);
    return text && *text ? text : NULL;
}

static th_status read_site(workspace *space, th_error *error)
{
    th_status status = site_add_file(&space->policy, SITE_FILE, space->plugins, error);
    if (status != TH_NOT_FOUND)
        TH_TRY(status);
    const char *further = nonempty_variable("TRAINHOST_SITE");
    status = further ? site_add_file(&space->policy, further, space->plugins, error) : TH_OK;
    if (status == TH_NOT_FOUND)
        return th_fail(error, TH_INVALID, "TRAINHOST_SITE: %s", error->message);
    TH_TRY(status);

    const char *own_plugins = nonempty_variable("TRAINHOST_PLUGIN_PATH");
    if (own_plugins && space->policy.no_user_plugins)
        message_warning("TRAINHOST_PLUGIN_PATH does not count: the site sets user_plugins = false");
    else if (own_plugins)
        registry_add_path(space->plugins, own_plugins);
    return TH_OK;
}

static void add_overrides(const workspace *space, const settings_source *given, settings *into)
{
    for (size_t i = 0; i < given->overrides.count; i++)
        ini_override(into, given->overrides.items[i], given->overrides_source);
    run_keys_check_sections(into, NULL);
    site_lock(&space->policy, into);
}

/* The store that holds the file is set up by the site, --set and the environment alone. */
static th_status read_from_store(workspace *space, const settings_source *given, th_error *error)
{
    const char *url = given->config;
    settings early = {0};
    add_overrides(space, given, &early);
    storage *stores = storage_new(space->plugins, &space->policy, &early);
    blob file = {0};
    th_status status = settings_report(&early, error);
    if (status == TH_OK)
        status = storage_fetch(stores, url, MAX_SETTINGS_BYTES, NULL, &file, error);
    if (status == TH_OK) {
        char *shown = secret_redact(url);
        ini_read(&space->settings, shown, file.data, file.object.bytes);
        free(shown);
    }
    free(file.data);
    storage_free(stores);
    settings_free(&early);
    return status;
}

th_status workspace_open(workspace *space, const settings_source *given, th_error *error)
{
    *space = (workspace){.opened_at = clock_now(), .plugins = registry_new()};
    TH_TRY(read_site(space, error));
    const char *config = given->config;
    if (config) {
        th_status status = url_scheme_bytes(config)
                               ? read_from_store(space, given, error)
                               : ini_read_file(&space->settings, config, error);
        TH_TRY(status == TH_NOT_FOUND ? TH_INVALID : status);
    }
    add_overrides(space, given, &space->settings);
    space->stores = storage_new(space->plugins, &space->policy, &space->settings);
    return TH_OK;
}

void workspace_close(workspace *space)
{
    storage_free(space->stores);
    settings_free(&space->settings);
    site_free(&space->policy);
    registry_free(space->plugins);
}
