#include "data/survey.h"

#include "base/progress.h"
#include "base/random.h"
#include "base/thread.h"

#include <inttypes.h>

static source_survey *survey_of(const th_survey *table)
{
    return (source_survey *)table;
}

static uint64_t hash_text(uint64_t hash, const char *text, size_t bytes)
{
    for (size_t at = 0; at < bytes; at++)
        hash = random_bits(hash, (uint8_t)text[at]);
    return random_bits(hash, bytes);
}

typedef struct note_key {
    char text[17];
} note_key;

/* A signed URL has another query at each start. */
static note_key key_of(const char *url, const th_object *object, const char *topic)
{
    uint64_t hash = hash_text(object->bytes, url, strcspn(url, "?"));
    hash = hash_text(hash, object->version, strnlen(object->version, sizeof object->version));
    note_key key;
    snprintf(key.text, sizeof key.text, "%016" PRIx64, hash_text(hash, topic, strlen(topic)));
    return key;
}

static void use(source_survey *notes, const char *key, const char *url, const th_object *object,
                json_t *note)
{
    pthread_mutex_lock(&notes->lock);
    json_object_set_new_nocheck(notes->urls, url, json_true());
    json_object_set(notes->used, key, note);
    if (*object->version)
        json_object_set(notes->lasting, key, note);
    pthread_mutex_unlock(&notes->lock);
}

static const char *recall(const th_survey *table, const char *url, const th_object *object,
                          const char *topic)
{
    source_survey *notes = survey_of(table);
    const note_key key = key_of(url, object, topic);
    json_t *note = json_object_get(notes->offered, key.text);
    if (json_is_string(note))
        use(notes, key.text, url, object, note);
    return json_string_value(note);
}

static void keep(const th_survey *table, const char *url, const th_object *object,
                 const char *topic, const char *text)
{
    json_t *note = json_string(text);
    if (note)
        use(survey_of(table), key_of(url, object, topic).text, url, object, note);
    json_decref(note);
}

typedef struct tour {
    th_survey_task task;
    void *user;
    progress_note wait;
} tour;

static th_status run_one(void *user, int64_t index, int worker, th_error *error)
{
    (void)worker;
    tour *job = user;
    TH_TRY(job->task(job->user, index, error));
    progress_step(&job->wait);
    return TH_OK;
}

static th_status run(const th_survey *table, int64_t count, th_survey_task task, void *user,
                     th_error *error)
{
    const source_survey *notes = survey_of(table);
    if (count <= 0)
        return TH_OK;
    tour job = {task, user, {.unit = "parts", .left = count}};
    progress_begin(&job.wait, "reading through the data of [%s]", notes->section);
    th_status status = thread_run_tasks(notes->threads, count, run_one, &job, error);
    progress_end(&job.wait);
    return status;
}

void survey_open(source_survey *notes, const char *section, int threads, const json_t *offered)
{
    *notes = (source_survey){.table = {sizeof(th_survey), 0, recall, keep, run},
                             .section = section,
                             .threads = threads,
                             .lock = PTHREAD_MUTEX_INITIALIZER,
                             .offered = offered,
                             .used = json_object(),
                             .lasting = json_object(),
                             .urls = json_object()};
}

void survey_close(source_survey *notes)
{
    json_decref(notes->used);
    json_decref(notes->lasting);
    json_decref(notes->urls);
    *notes = (source_survey){0};
}
