/* The tape is a row of entries: a key with its NUL, the content's size, and the content. A key is a
 * letter for the call, and the URL. */
#include "data/replay.h"

#include "config/url.h"
#include "ranks/team.h"

#include <inttypes.h>

enum call_letter {
    STAT = 's',
    LIST_FLAT = 'l',
    LIST_DEEP = 'r', /* both: a th_object and a name with its NUL, for each entry */
    READ = 'o',
    READ_RANGE = 'p', /* its URL is followed by the range */
};

/* Stands for a th_reader. */
typedef struct copier {
    replay *view;
    th_reader *inner; /* NULL where it plays `left` */
    parcel left;
    char *url;   /* NULL unless it records */
    buffer copy; /* what it has read */
} copier;

static replay *replay_of(const th_io *table)
{
    return (replay *)table;
}

static bool records(const replay *view, const char *url)
{
    return view->recording && url_is_remote(url);
}

static void record(replay *view, char letter, const char *url, parcel content)
{
    pthread_mutex_lock(&view->lock);
    if (records(view, url) && view->tape.bytes + content.bytes <= view->limit) {
        buffer_add(&view->tape, &letter, 1);
        buffer_add(&view->tape, url, strlen(url) + 1);
        buffer_add(&view->tape, &content.bytes, sizeof content.bytes);
        buffer_add(&view->tape, content.data ? content.data : "", content.bytes);
    }
    pthread_mutex_unlock(&view->lock);
}

static parcel content_of(const char *entry_key)
{
    parcel content;
    const char *size = entry_key + strlen(entry_key) + 1;
    memcpy(&content.bytes, size, sizeof content.bytes);
    content.data = size + sizeof content.bytes;
    return content;
}

static bool play(const replay *view, char letter, const char *url, parcel *content)
{
    if (!view->places)
        return false;
    char *key = text_format("%c%s", letter, url);
    const json_t *place = json_object_get(view->places, key);
    free(key);
    if (place)
        *content = content_of(view->tape.data + json_integer_value(place));
    return place != NULL;
}

static th_status stat_object(const th_io *table, const char *url, th_object *object,
                             th_error *error)
{
    replay *view = replay_of(table);
    th_object found = {.size = sizeof found};
    parcel content;
    if (play(view, STAT, url, &content))
        io_note(&view->stores, url, memcpy(&found, content.data, sizeof found));
    else
        TH_TRY(view->stores.table.stat(&view->stores.table, url, &found, error));
    record(view, STAT, url, (parcel){&found, sizeof found});
    found.size = MIN(found.size, object->size); /* the caller's may be an older, shorter one */
    memcpy(object, &found, found.size);
    return TH_OK;
}

static th_status add_entry(void *user, const char *name, const th_object *object, th_error *error)
{
    (void)error;
    buffer_add(user, object, sizeof *object);
    buffer_add(user, name, strlen(name) + 1);
    return TH_OK;
}

static th_status visit_entries(parcel entries, th_visit visit, void *user, th_error *error)
{
    for (size_t at = 0; at < entries.bytes;) {
        th_object object;
        memcpy(&object, (const char *)entries.data + at, sizeof object);
        const char *name = (const char *)entries.data + at + sizeof object;
        TH_TRY(visit(user, name, &object, error));
        at += sizeof object + strlen(name) + 1;
    }
    return TH_OK;
}

typedef struct played_folder {
    io *stores;
    const char *url;
} played_folder;

static th_status note_entry(void *user, const char *name, const th_object *object, th_error *error)
{
    (void)error;
    const played_folder *folder = user;
    char *url = url_join(folder->url, name);
    io_note(folder->stores, url, object);
    free(url);
    return TH_OK;
}

static th_status list_folder(const th_io *table, const char *url, uint32_t recursive,
                             th_visit visit, void *user, th_error *error)
{
    replay *view = replay_of(table);
    const th_io *stores = &view->stores.table;
    char letter = recursive ? LIST_DEEP : LIST_FLAT;
    parcel content;
    if (play(view, letter, url, &content)) {
        TH_TRY(visit_entries(content, note_entry, &(played_folder){&view->stores, url}, error));
        return visit_entries(content, visit, user, error);
    }
    if (!records(view, url))
        return stores->list(stores, url, recursive, visit, user, error);
    buffer entries = {0};
    th_status status = stores->list(stores, url, recursive, add_entry, &entries, error);
    content = (parcel){entries.data, entries.bytes};
    if (status == TH_OK) {
        record(view, letter, url, content);
        status = visit_entries(content, visit, user, error);
    }
    free(entries.data);
    return status;
}

static void count_players(replay *view, int change)
{
    pthread_mutex_lock(&view->lock);
    view->players += change;
    if (!view->players && !view->places)
        free(buffer_take(&view->tape));
    pthread_mutex_unlock(&view->lock);
}

static th_status open_reader(const th_io *table, const char *url, th_reader **opened,
                             th_error *error)
{
    copier reader = {.view = replay_of(table)};
    const th_io *stores = &reader.view->stores.table;
    *opened = NULL;
    if (play(reader.view, READ, url, &reader.left))
        count_players(reader.view, 1);
    else
        TH_TRY(stores->open(stores, url, &reader.inner, error));
    reader.url = records(reader.view, url) ? text_copy(url) : NULL;
    *opened = memcpy(memory_new(sizeof reader), &reader, sizeof reader);
    return TH_OK;
}

static void stop_copying(copier *reader)
{
    free(reader->url);
    free(buffer_take(&reader->copy));
    reader->url = NULL;
}

static th_status read_on(th_reader *handle, void *into, uint64_t bytes, uint64_t *got,
                         th_error *error)
{
    copier *reader = (copier *)handle;
    if (!reader->inner) {
        *got = MIN(bytes, reader->left.bytes);
        memcpy(into, reader->left.data, *got);
        reader->left = (parcel){(const char *)reader->left.data + *got, reader->left.bytes - *got};
        return TH_OK;
    }
    th_status status = reader->view->stores.table.read(reader->inner, into, bytes, got, error);
    if (!reader->url)
        return status;
    bool usable = status == TH_OK && reader->copy.bytes + *got <= reader->view->limit;
    if (usable)
        buffer_add(&reader->copy, into, *got);
    if (usable && *got < bytes)
        record(reader->view, READ, reader->url, (parcel){reader->copy.data, reader->copy.bytes});
    if (!usable || *got < bytes)
        stop_copying(reader);
    return status;
}

static void close_reader(th_reader *handle)
{
    copier *reader = (copier *)handle;
    if (!reader)
        return;
    if (reader->url) /* it may have stopped at the very end */
        read_on(handle, &(char){0}, 1, &(uint64_t){0}, &(th_error){""});
    if (reader->inner)
        reader->view->stores.table.close(reader->inner);
    else
        count_players(reader->view, -1);
    stop_copying(reader);
    free(reader);
}

static th_status read_range(const th_io *table, const char *url, const th_object *object,
                            uint64_t offset, uint64_t bytes, void *into, th_error *error)
{
    replay *view = replay_of(table);
    const th_io *stores = &view->stores.table;
    char *range = text_format("%s %" PRIu64 "+%" PRIu64, url, offset, bytes);
    parcel content;
    th_status status = TH_OK;
    if (play(view, READ_RANGE, range, &content))
        memcpy(into, content.data, content.bytes);
    else
        status = stores->read_range(stores, url, object, offset, bytes, into, error);
    if (status == TH_OK)
        record(view, READ_RANGE, range, (parcel){into, bytes});
    free(range);
    return status;
}

void replay_open(replay *view, storage *stores)
{
    *view = (replay){.table = {sizeof(th_io), 0, stat_object, list_folder, open_reader, read_on,
                               close_reader, read_range},
                     .lock = PTHREAD_MUTEX_INITIALIZER};
    io_open(&view->stores, stores);
}

void replay_close(replay *view)
{
    io_close(&view->stores);
}

void replay_foresee(replay *view, const char *url, int64_t count)
{
    if (!play(view, STAT, url, &(parcel){0}))
        io_foresee(&view->stores, url, count);
}

th_status replay_begin(replay *view, uint64_t limit, th_error *error)
{
    view->limit = limit;
    view->recording = team_is_leader() && team_count() > 1;
    if (team_is_leader())
        return TH_OK;
    TH_TRY(team_share(TH_OK, &view->tape, error));
    view->places = json_object();
    for (size_t at = 0;
         at < view->tape.bytes;) { /* after damage, the later entry is the good one */
        const char *key = view->tape.data + at;
        json_object_set_new_nocheck(view->places, key, json_integer((json_int_t)at));
        parcel content = content_of(key);
        at = (size_t)((const char *)content.data - view->tape.data) + content.bytes;
    }
    return TH_OK;
}

th_status replay_end(replay *view, th_status status, th_error *error)
{
    view->recording = false;
    if (team_is_leader())
        status = team_share(status, &view->tape, error);
    json_decref(view->places);
    view->places = NULL;
    count_players(view, 0);
    return status;
}
