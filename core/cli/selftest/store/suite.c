/* The promises of trainhost/store.h: finds a folder to test in, and clears it afterwards. */
#include "base/message.h"
#include "base/nonce.h"
#include "config/url.h"
#include "plugin/defaults.h"
#include "subject.h"

#include <errno.h>

static int32_t is_below(void *folder, const char *name)
{
    return text_after(name, folder) != NULL;
}

static th_status clear(const char *parent, char *name, th_error *error)
{
    storage *stores = tested.space->stores;
    const char *folder = kept(url_join(parent, name));
    listing entries = {0};
    th_status status = storage_list(stores, folder, true, &entries, error);
    for (size_t i = 0; i < entries.count && status == TH_OK; i++)
        if (url_name_is_safe(entries.items[i].name))
            status = storage_remove(stores, kept(url_join(folder, entries.items[i].name)), error);
    listing_free(&entries);
    TH_TRY(status);
    return storage_sweep(stores, parent, is_below, name, error);
}

static void check_all(void)
{
    if (!check_reading() || !subject_store()->plugin->store.put)
        return;
    check_writing();
    check_listing();
    check_uploading();
}

static th_status check_below(const char *parent, th_error *error)
{
    char *name = kept(text_format("trainhost-selftest-%s", nonce_new().text));
    subject_enter(kept(url_join(parent, name)));
    check_all();
    if (clear(parent, name, error) != TH_OK)
        message_warning("%s is left behind: %s", name, error->message);
    return TH_OK;
}

static th_status check_in(const char *folder, const char *name, th_error *error)
{
    TH_TRY(subject_open(tested.space->stores, folder, error));
    const plugin *owner = subject_store()->plugin;
    if (!text_equal(owner->name, name))
        return th_fail(error, TH_INVALID, "%s belongs to the store %s, not to %s", folder,
                       owner->name, name);
    if (owner->store.put) {
        TH_TRY(storage_check_writable(tested.space->stores, kept(url_join(folder, "")), error));
        if (!tested.given->flags[FLAG_KEEP])
            return check_below(folder, error);
        TH_TRY(subject_require_unused(error));
    }
    check_all();
    return TH_OK;
}

th_status store_suite(th_error *error)
{
    const char *name = default_store_name(tested.plugin->name);
    if (tested.url)
        return check_in(tested.url, name, error);
    if (!text_equal(name, LOCAL_STORE) || tested.given->flags[FLAG_KEEP])
        return th_fail(error, TH_INVALID,
                       "a store is tested in a folder: trainhost selftest %s %s://FOLDER",
                       tested.given->words.items[0], tested.plugin->name);
    char *folder = kept(url_join(getenv("TMPDIR") ? getenv("TMPDIR") : "/tmp", "trainhost-XXXXXX"));
    if (!mkdtemp(folder))
        return th_fail(error, TH_FAILED, "%s: %s; name a folder", folder, strerror(errno));
    th_status status = check_in(folder, name, error);
    rmdir(folder);
    return status;
}
