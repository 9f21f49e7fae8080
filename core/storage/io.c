#include "storage/io.h"

#include "base/checksum.h"
#include "base/message.h"
#include "config/url.h"
#include "storage/reader.h"

#include <stdatomic.h>

/* A page of a listing tells of 1,000 objects, in the time that some 64 can be asked for. */
#define FEWEST_FORESEEN 128
#define LISTED_PER_FORESEEN 16

#define MOST_LINKS_NAMED 5

static io *io_of(const th_io *table)
{
    return (io *)table;
}

void io_note(io *door, const char *url, const th_object *object)
{
    if (!sightings_add(&door->seen, url, object))
        return;
    int at_once = storage_parallel_objects(door->stores, url);
    if (!door->at_once || at_once < door->at_once)
        door->at_once = at_once;
}

th_status io_look(io *door, const char *url, th_object *object, th_error *error)
{
    TH_TRY(storage_stat(door->stores, url, object, error));
    io_note(door, url, object);
    return TH_OK;
}

static th_status stat_object(const th_io *table, const char *url, th_object *object,
                             th_error *error)
{
    th_object found;
    if (!sightings_find(&io_of(table)->seen, url, &found))
        TH_TRY(io_look(io_of(table), url, &found, error));
    found.size = MIN(found.size, object->size); /* the caller's may be an older, shorter one */
    memcpy(object, &found, found.size);
    return TH_OK;
}

/* What was listed before a failure is noted too. */
static th_status survey_folder(io *door, const char *folder, survey_rules rules, listing *entries,
                               th_error *error)
{
    progress_note wait = {.unit = "objects"};
    progress_begin(&wait, "listing %s", folder);
    rules.wait = &wait;
    th_status status = storage_survey(door->stores, folder, &rules, entries, error);
    for (size_t i = 0; i < entries->count && url_is_remote(folder); i++) {
        char *url = url_join(folder, entries->items[i].name);
        io_note(door, url, &entries->items[i].object);
        free(url);
    }
    progress_end(&wait);
    return status;
}

void io_foresee(io *door, const char *url, int64_t count)
{
    if (count < FEWEST_FORESEEN || !url_is_remote(url) ||
        sightings_find(&door->seen, url, &(th_object){0}))
        return;
    char *folder = url_parent(url);
    listing entries = {0};
    survey_folder(door, folder, (survey_rules){.glance = (size_t)count * LISTED_PER_FORESEEN},
                  &entries, &(th_error){""});
    listing_free(&entries);
    free(folder);
}

static void warn_of_broken_links(io *door, const char *folder, const listing *entries)
{
    buffer names = {0};
    int64_t count = 0;
    for (size_t i = 0; i < entries->count; i++) {
        const listed *each = &entries->items[i];
        if ((each->object.flags & TH_OBJECT_BROKEN_LINK) && *each->name != '.' &&
            !strstr(each->name, "/.") && count++ < MOST_LINKS_NAMED)
            buffer_print(&names, "%s\"%s\"", names.bytes ? ", " : "", each->name);
    }
    uint32_t hash = checksum_crc32c(1, folder, strlen(folder));
    if (count && atomic_exchange(&door->warned_of, hash) != hash)
        message_warning("%s: leaving out %s %s nowhere: %s%s", folder, text_number(count).text,
                        count == 1 ? "link that leads" : "links that lead", names.data,
                        count > MOST_LINKS_NAMED ? " and more" : "");
    free(names.data);
}

static th_status list_folder(const th_io *table, const char *url, uint32_t recursive,
                             th_visit visit, void *user, th_error *error)
{
    listing entries = {0};
    const survey_rules rules = {.recursive = recursive, .with_broken_links = true};
    th_status status = survey_folder(io_of(table), url, rules, &entries, error);
    if (status == TH_OK)
        warn_of_broken_links(io_of(table), url, &entries);
    for (size_t i = 0; i < entries.count && status == TH_OK; i++)
        if (!(entries.items[i].object.flags & TH_OBJECT_BROKEN_LINK))
            status = visit(user, entries.items[i].name, &entries.items[i].object, error);
    listing_free(&entries);
    return status;
}

void io_open(io *door, storage *stores)
{
    *door = (io){.table = {sizeof(th_io), 0, stat_object, list_folder, reader_open, reader_read,
                           reader_close, reader_read_range},
                 .stores = stores,
                 .seen = SIGHTINGS_EMPTY};
}

void io_close(io *door)
{
    sightings_free(&door->seen);
}
