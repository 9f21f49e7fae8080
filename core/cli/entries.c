#include "entries.h"

#include "config/url.h"

th_status find_entries(storage *stores, const char *url, bool recursive, listing *entries,
                       th_error *error)
{
    th_object object;
    th_error absent = {""};
    th_status status = TH_NOT_FOUND;
    if (!text_ends_with(url, "/"))
        status = storage_stat(stores, url, &object, &absent);
    if (status == TH_OK) {
        *list_add(entries) = (listed){text_copy(""), object};
        return TH_OK;
    }
    if (status == TH_NOT_FOUND)
        status = storage_list(stores, url, recursive, entries, error);
    else
        *error = absent;
    if (status == TH_UNSUPPORTED && *absent.message)
        return th_fail(error, TH_NOT_FOUND, "%s", absent.message);
    if (status == TH_OK && entries->count == 0 && !text_ends_with(url, "/"))
        return th_fail(error, TH_NOT_FOUND, "%s: not found", url);
    return status;
}

bool is_one_object(const listing *entries)
{
    return entries->count == 1 && !*entries->items[0].name;
}

char *entry_url(const char *url, const listed *one)
{
    return *one->name ? url_join(url, one->name) : text_copy(url);
}
