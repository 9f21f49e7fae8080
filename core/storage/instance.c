/* Opens each store instance when a URL first needs it. */
#include "storage/instance.h"

#include "base/secret.h"
#include "config/run_keys.h"
#include "config/url.h"
#include "plugin/defaults.h"
#include "plugin/services.h"

#define MOST_TRANSFERS 64
#define USUAL_OBJECTS 8

storage *storage_new(registry *plugins, const site *policy, settings *run)
{
    storage *stores = memory_new(sizeof *stores);
    *stores = (storage){PTHREAD_MUTEX_INITIALIZER, plugins, policy, run, {0}, false, json_object()};
    return stores;
}

void storage_free(storage *stores)
{
    for (size_t i = 0; stores && i < stores->instances.count; i++) {
        instance *store = stores->instances.items[i];
        if (store->created)
            store->plugin->store.destroy(store->state);
        while (store->recent.count)
            free(store->recent.items[--store->recent.count].url);
        free(store->recent.items);
        free(store->name);
        free(store);
    }
    if (stores) {
        free(stores->instances.items);
        json_decref(stores->pins);
    }
    free(stores);
}

static void configure(storage *stores, instance *store, origin where)
{
    char *section = text_format("store.%s", store->name);
    char *wanted =
        text_lower(text_copy(site_store_plugin(stores->policy, stores->run, store->name)));
    const char *plugin_name = default_store_name(wanted);
    secret_add_scheme(store->name, plugin_name);
    size_t problems = stores->run->problems.count;
    const plugin *loaded;
    th_error error;
    if (registry_load(stores->plugins, TH_KIND_STORE, plugin_name, &loaded, &error) != TH_OK) {
        settings_problem(stores->run, where, "%s", error.message);
    } else {
        site_lock_store(stores->policy, store->name, plugin_name, stores->run);
        options *keys =
            options_from_section(stores->run, section, store_keys, loaded->options, false);
        options_complete(keys);
        const char *named = options_text(keys, "plugin");
        if (named && strcasecmp(default_store_name(named), plugin_name) != 0)
            options_problem(keys, "plugin", "the site makes this a store of the plugin %s",
                            plugin_name);
        store->options = keys;
        store->plugin = stores->run->problems.count == problems ? loaded : NULL;
    }
    free(wanted);
    free(section);
}

/* Under the lock. */
static instance *find_or_configure(storage *stores, const char *url, origin where)
{
    char *name = url_store(url);
    for (size_t i = 0; i < stores->instances.count; i++)
        if (text_equal(stores->instances.items[i]->name, name)) {
            free(name);
            return stores->instances.items[i];
        }
    instance *store = *list_add(&stores->instances) = memory_new(sizeof *store);
    store->name = name;
    configure(stores, store, where);
    return store;
}

void storage_prepare(storage *stores, const char *url, origin where)
{
    th_error error;
    pthread_mutex_lock(&stores->lock);
    if (url_check(url, &error) == TH_OK)
        find_or_configure(stores, url, where);
    else
        settings_problem(stores->run, where, "%s", error.message);
    pthread_mutex_unlock(&stores->lock);
}

void storage_prepare_sections(storage *stores, const settings *file)
{
    for (size_t i = 0; i < file->entries.count; i++) {
        const entry *each = file->entries.items[i];
        const char *name = text_after(each->section, "store.");
        if (!name || each != settings_find(file, each->section, NULL) ||
            registry_refusal(stores->plugins, TH_KIND_STORE,
                             site_store_plugin(stores->policy, stores->run, name)))
            continue;
        char *url = text_format("%s://", name);
        storage_prepare(stores, url, each->origin);
        free(url);
    }
}

static th_status create(storage *stores, instance *store, th_error *error)
{
    if (!store->plugin) {
        TH_TRY(settings_report(stores->run, error));
        return th_fail(error, TH_INVALID, "the store \"%s\" cannot be used", store->name);
    }
    th_store_traits *traits = &store->traits;
    *traits = (th_store_traits){.size = sizeof *traits};
    const th_store_context context = {.size = sizeof context,
                                      .host = &host_services,
                                      .options = &store->options->reader,
                                      .name = store->name,
                                      .traits = traits};
    th_status status = store->plugin->store.create(&context, &store->state, error);
    if (status != TH_OK)
        return th_fail(error, status, "[store.%s]: %s", store->name, error->message);
    store->created = true;
    traits->parallel_reads = MIN(MAX(traits->parallel_reads, 1), MOST_TRANSFERS);
    traits->parallel_parts = MIN(MAX(traits->parallel_parts, 1), MOST_TRANSFERS);
    traits->parallel_objects =
        traits->parallel_objects ? MIN(traits->parallel_objects, MOST_TRANSFERS) : USUAL_OBJECTS;
    return TH_OK;
}

th_status instance_open(storage *stores, const char *url, instance **store, th_error *error)
{
    TH_TRY(url_check(url, error));
    pthread_mutex_lock(&stores->lock);
    *store = find_or_configure(stores, url, (origin){url, 0});
    th_status status = (*store)->created ? TH_OK : create(stores, *store, error);
    pthread_mutex_unlock(&stores->lock);
    return status;
}

void storage_write_settings(storage *stores, buffer *into)
{
    pthread_mutex_lock(&stores->lock);
    for (size_t i = 0; i < stores->instances.count; i++) {
        const instance *store = stores->instances.items[i];
        if (store->plugin && !text_equal(store->name, LOCAL_STORE)) {
            buffer_print(into, "\n%s\n", store->options->label);
            options_write(store->options, into);
        }
    }
    pthread_mutex_unlock(&stores->lock);
}
