/* Gets each file's findings: from the host's notes, or else by reading it through. */
#include <inttypes.h>

#include "text.h"

#define USUAL_MARK_BYTES (64 << 10)
#define MOST_MARK_BYTES (2 << 20)
#define USUAL_MOST_MARKS (1 << 19)

/* A later stretch of a large plain file. */
typedef struct stretch {
    text_file *file;
    int64_t number;
    findings found;
} stretch;

typedef struct surveying {
    text_set *set;
    const th_survey *host;
    stretch *stretches;
} surveying;

/* Plain text may look like CSV, so only a name or an option makes it that. */
static bool is_surely_table(const text_set *set, const char *url)
{
    return set->format == FORMAT_TABLE || (set->format == FORMAT_AUTO && table_is_named(url));
}

static th_status read_through(const text_set *set, const text_file *file, int64_t number,
                              findings *found, th_error *error)
{
    if (is_surely_table(set, file->url))
        return rows_survey(set, file, found, error);
    byte_stream *stream;
    th_status status = plain_open(set, file, number, &stream, error);
    bool looks_like_table = status == TH_OK && number == 0 && set->format == FORMAT_AUTO &&
                            table_format_of(stream->next, stream->waiting) != TABLE_DELIMITED;
    if (status == TH_OK && !looks_like_table)
        status = plain_survey(set, file, number, stream, found, error);
    stream_close(stream);
    if (looks_like_table)
        status = rows_survey(set, file, found, error);
    if (looks_like_table && (status == TH_INVALID || status == TH_DAMAGED))
        th_error_set(error, "%s; if it is plain text, set `format = plain`", error->message);
    return status;
}

static th_status find_out(const surveying *job, const text_file *file, int64_t number,
                          findings *found, th_error *error)
{
    const text_set *set = job->set;
    const th_object *object = table_object(file->table);
    char topic[96];
    snprintf(topic, sizeof topic, "text 1 %016" PRIx64 " %" PRIu64 " %" PRId64, set->identity,
             set->mark_bytes, number);
    if (findings_read(found, job->host->recall(job->host, file->url, object, topic)))
        return TH_OK;
    TH_TRY(read_through(set, file, number, found, error));
    byte_buffer note = {0};
    th_status status = findings_write(found, &note, error);
    if (status == TH_OK)
        job->host->keep(job->host, file->url, object, topic, (const char *)note.data);
    free(note.data);
    return status;
}

static th_status open_file(void *user, int64_t index, th_error *error)
{
    text_set *set = ((surveying *)user)->set;
    set->files[index].url = set->urls.items[index];
    return table_open(&set->query, set->files[index].url, &set->files[index].table, error);
}

static th_status survey_start(void *user, int64_t index, th_error *error)
{
    const surveying *job = user;
    text_file *file = &job->set->files[index];
    return find_out(job, file, 0, &file->found, error);
}

static th_status survey_stretch(void *user, int64_t index, th_error *error)
{
    const surveying *job = user;
    stretch *one = &job->stretches[index];
    return find_out(job, one->file, one->number, &one->found, error);
}

static th_status list_stretches(const text_set *set, byte_buffer *list, th_error *error)
{
    for (text_file *file = set->files; file < set->files + set->urls.count; file++) {
        bool is_whole = file->found.is_table || file->found.is_packed;
        uint64_t bytes = is_whole ? 0 : table_object(file->table)->bytes;
        for (int64_t number = 1; (uint64_t)number * STRETCH_BYTES < bytes; number++)
            TH_TRY(bytes_append(list, &(stretch){file, number, {0}}, sizeof(stretch), error));
    }
    return TH_OK;
}

static th_status survey_stretches(surveying *job, th_error *error)
{
    byte_buffer list = {0};
    th_status status = list_stretches(job->set, &list, error);
    int64_t count = (int64_t)(list.bytes / sizeof(stretch));
    job->stretches = (stretch *)list.data;
    if (status == TH_OK)
        status = job->host->run(job->host, count, survey_stretch, job, error);
    for (int64_t index = 0; index < count; index++) {
        stretch *one = &job->stretches[index];
        if (status == TH_OK)
            status = findings_join(&one->file->found, &one->found, error);
        findings_free(&one->found);
    }
    free(list.data);
    return status;
}

/* A token is some four bytes, so a shard spans about sixteen marks, and reading it tokenizes a
 * sixteenth more than it holds. */
static uint64_t choose_mark_bytes(const text_set *set, int64_t shard_tokens)
{
    if (shard_tokens)
        return smaller(shard_tokens / 4 + 1, MOST_MARK_BYTES);
    uint64_t total = 0, bytes = USUAL_MARK_BYTES;
    for (int64_t index = 0; index < set->urls.count; index++)
        total += table_object(set->files[index].table)->bytes;
    while (bytes < MOST_MARK_BYTES && total / bytes > USUAL_MOST_MARKS)
        bytes *= 2;
    return bytes;
}

th_status survey_files(text_set *set, const th_dataset_context *context, th_error *error)
{
    surveying job = {set, context->survey, NULL};
    if (!(set->files = calloc(set->urls.count, sizeof *set->files)))
        return fail_memory(error);
    TH_TRY(job.host->run(job.host, set->urls.count, open_file, &job, error));
    set->mark_bytes = choose_mark_bytes(set, th_option_integer(context->options, "shard_tokens"));
    TH_TRY(job.host->run(job.host, set->urls.count, survey_start, &job, error));
    return survey_stretches(&job, error);
}
