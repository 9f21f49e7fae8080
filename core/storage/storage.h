/* Every store behind one door: the site's policy, retries, parallel transfers and checksums.
 * Any thread may call; every message starts with the URL. TH_RETRY here means that the retries are
 * used up. */
#ifndef CORE_STORAGE_STORAGE_H
#define CORE_STORAGE_STORAGE_H

#include "base/json.h"
#include "base/progress.h"
#include "config/site.h"

typedef struct storage storage;

/* All three outlive it. A store's options come from its section of `run`. */
storage *storage_new(registry *plugins, const site *policy, settings *run);
void storage_free(storage *stores);

/* Loads the store that a URL needs and checks its section, without touching the network. What is
 * wrong becomes a problem of the settings. Other calls do this when they must. */
void storage_prepare(storage *stores, const char *url, origin where);

/* The same for each [store.NAME] of `file`, the run's or a site's, unless the site rules it out. */
void storage_prepare_sections(storage *stores, const settings *file);

/* From now on nothing is tried twice: the run has already lost a store. */
void storage_give_up(storage *stores);

/* Adds the sections of the stores in use, without their secrets. */
void storage_write_settings(storage *stores, buffer *into);

/* Whether the text is a URL of a store that pins names, such as branches. It opens no instance. */
bool storage_may_pin(storage *stores, const char *text);

/* What is pinned so far, as {"STORE://NAME": "VALUE"}. The caller releases it. */
json_t *storage_pins(storage *stores);

/* Takes over those of such pins, which may be NULL, whose names are not yet pinned. */
void storage_add_pins(storage *stores, const json_t *pins);

/* Fails where the site or the store rules out writing there; touches nothing. */
th_status storage_check_writable(storage *stores, const char *url, th_error *error);

th_status storage_stat(storage *stores, const char *url, th_object *object, th_error *error);

typedef struct listed {
    char *name; /* relative to the folder; a folder's ends in '/' */
    th_object object;
} listed;

typedef LIST(listed) listing;

/* Sorted by name. The caller frees the listing, also after a failure. */
th_status storage_list(storage *stores, const char *folder, bool recursive, listing *entries,
                       th_error *error);
void listing_free(listing *entries);

typedef struct survey_rules {
    bool recursive;
    bool with_broken_links;
    /* Unless 0: one try, which fails past so many entries or at an object without a version. */
    size_t glance;
    progress_note *wait; /* counts the entries; may be NULL */
} survey_rules;

/* storage_list, with more choices. */
th_status storage_survey(storage *stores, const char *folder, const survey_rules *rules,
                         listing *entries, th_error *error);

/* The trait of the URL's store, or 1 where that cannot be used. */
int storage_parallel_objects(storage *stores, const char *url);

th_status storage_remove(storage *stores, const char *url, th_error *error);

/* These two are th_store's slots. Where the store lacks it, `append` is TH_UNSUPPORTED and `sweep`
 * does nothing. */
th_status storage_append(storage *stores, const char *url, uint64_t offset, const void *data,
                         uint64_t bytes, th_error *error);
th_status storage_sweep(storage *stores, const char *folder,
                        int32_t (*wanted)(void *user, const char *name), void *user,
                        th_error *error);

/* A range of the version that `object` describes. TH_CONFLICT where there is another by now. */
th_status storage_read(storage *stores, const char *url, const th_object *object, uint64_t offset,
                       uint64_t bytes, void *into, th_error *error);

/* A whole object, followed by a NUL that does not count. Use free(data). */
typedef struct blob {
    char *data;
    th_object object;
} blob;

/* Refuses more than `limit` bytes before it allocates. Verifies `crc32c` unless it is NULL, and the
 * store's checksum where there is one, and fetches again where they differ. */
th_status storage_fetch(storage *stores, const char *url, uint64_t limit, const uint32_t *crc32c,
                        blob *into, th_error *error);

/* One try of that, for the version that `into->object` describes. A failure leaves no data. */
th_status storage_fetch_version(storage *stores, const char *url, const uint32_t *crc32c,
                                blob *into, th_error *error);

/* Whether such a try may end better after a new look at the object. */
static inline bool storage_may_refetch(th_status status)
{
    return status == TH_DAMAGED || status == TH_CONFLICT || status == TH_NOT_FOUND;
}

/* Writes a whole object. `version` is for TH_WRITE_IF_VERSION. A conflict with the very same
 * content is a success: it was our own write, whose reply was lost. */
th_status storage_put(storage *stores, const char *url, const void *data, uint64_t bytes,
                      uint32_t condition, const char *version, th_error *error);

/* Makes any range of an object, the same each time. Ranges begin at multiples of a MiB. */
typedef struct producer {
    th_status (*make)(void *user, uint64_t offset, uint64_t bytes, void *into, th_error *error);
    void *user;
} producer;

/* Writes an object in bounded memory. Only the calling thread makes its bytes. */
th_status storage_put_made(storage *stores, const char *url, const producer *maker, uint64_t bytes,
                           th_error *error);

/* Hears how far a copy is, from one thread at a time. */
typedef void (*copy_progress)(void *user, uint64_t done, uint64_t total);

/* From any store to any, in bounded memory. */
th_status storage_copy(storage *stores, const char *from, const char *to, copy_progress progress,
                       void *user, th_error *error);

#endif
