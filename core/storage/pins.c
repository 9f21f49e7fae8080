/* What the stores' moving names stand for. A pin is never changed or removed. */
#include "config/url.h"
#include "plugin/defaults.h"
#include "storage/instance.h"

static const char *pin_once(storage *stores, const char *key, const char *pinned)
{
    pthread_mutex_lock(&stores->lock);
    if (pinned && !json_object_get(stores->pins, key))
        json_object_set_new(stores->pins, key, json_string(pinned));
    const char *held = json_member_text(stores->pins, key);
    pthread_mutex_unlock(&stores->lock);
    return held;
}

const char *instance_pin(storage *stores, const instance *store, const char *name,
                         const char *pinned)
{
    char *key = text_format("%s://%s", store->name, name);
    const char *held = pin_once(stores, key, pinned);
    free(key);
    return held;
}

bool storage_may_pin(storage *stores, const char *text)
{
    if (!url_scheme_bytes(text))
        return false;
    char *name = url_store(text);
    char *wanted = text_lower(text_copy(site_store_plugin(stores->policy, stores->run, name)));
    const plugin *loaded;
    th_error ignored;
    th_status status = registry_load(stores->plugins, TH_KIND_STORE, default_store_name(wanted),
                                     &loaded, &ignored);
    free(wanted);
    free(name);
    return status == TH_OK && (loaded->store.flags & TH_STORE_PINS);
}

json_t *storage_pins(storage *stores)
{
    pthread_mutex_lock(&stores->lock);
    json_t *copy = json_deep_copy(stores->pins);
    pthread_mutex_unlock(&stores->lock);
    return copy;
}

void storage_add_pins(storage *stores, const json_t *pins)
{
    const char *key;
    const json_t *pinned;
    json_object_foreach ((json_t *)pins, key, pinned)
        pin_once(stores, key, json_string_value(pinned));
}
