#include "findings.h"

#include <inttypes.h>

#include "convert.h"

#define PART_BYTES (4 << 20)

typedef struct file_survey {
    converter rows;
    byte_buffer left_out; /* of int64_t: those rows' indices */
} file_survey;

static th_status survey_row(void *user, const table_row *row, th_error *error)
{
    file_survey *survey = user;
    bool is_left_out;
    TH_TRY(converter_take(&survey->rows, row, &is_left_out, error));
    return is_left_out ? bytes_append(&survey->left_out, &row->index, sizeof row->index, error)
                       : TH_OK;
}

static th_status count_samples(findings *found, const byte_buffer *parts,
                               const byte_buffer *left_out, th_error *error)
{
    const int64_t *rows = (const int64_t *)left_out->data;
    uint64_t next = 0, count = left_out->bytes / sizeof *rows;
    for (uint64_t at = 0; at < parts->bytes; at += sizeof(table_part)) {
        const table_part *part = (const table_part *)(parts->data + at);
        counted_part counted = {*part, part->rows};
        for (; next < count && rows[next] < part->first_row + part->rows; next++)
            counted.samples--;
        TH_TRY(bytes_append(&found->parts, &counted, sizeof counted, error));
    }
    return TH_OK;
}

static th_status read_file(findings *found, choice *chosen, const char *url, table *file,
                           th_error *error)
{
    const table_facts *facts;
    TH_TRY(table_describe(file, &facts, error));
    file_survey survey = {.rows = {chosen, facts, &found->marks, .found = found}};
    byte_buffer parts = {0};
    found->is_packed = facts->is_packed;
    th_status status = table_cut(file, PART_BYTES, survey_row, &survey, &parts, error);
    if (status == TH_OK)
        status = count_samples(found, &parts, &survey.left_out, error);
    converter_free(&survey.rows);
    free(survey.left_out.data);
    free(parts.data);
    TH_TRY(status);
    status = decimal_marks_settle(&found->marks, facts->delimiter, error);
    return status == TH_OK ? TH_OK : th_fail(error, status, "%s: %s", url, error->message);
}

/* The parts are one flat list of numbers. The caller frees it; NULL where memory is lacking. */
static char *write_note(const findings *found)
{
    json_t *parts = json_array();
    for (uint64_t at = 0; at < found->parts.bytes / sizeof(int64_t); at++)
        json_array_append_new(parts, json_integer(((const int64_t *)found->parts.data)[at]));
    json_t *note =
        json_pack("[o i I I O i i i i]", parts, found->marks.known, (json_int_t)found->longest,
                  (json_int_t)found->highest_class, found->names, found->input_has_reals,
                  found->target_has_numbers, found->target_has_reals, found->is_packed);
    char *text = json_dumps(note, JSON_COMPACT);
    json_decref(note);
    return text;
}

static bool read_parts(findings *found, const json_t *numbers)
{
    th_error ignored;
    bool is_good = json_array_size(numbers) % (sizeof(counted_part) / sizeof(int64_t)) == 0;
    for (size_t at = 0; is_good && at < json_array_size(numbers); at++) {
        int64_t number = json_integer_value(json_array_get(numbers, at));
        is_good = number >= 0 && number < INT64_C(1) << 60 &&
                  bytes_append(&found->parts, &number, sizeof number, &ignored) == TH_OK;
    }
    return is_good;
}

static bool read_note(findings *found, const choice *chosen, const char *text)
{
    json_t *note = text ? json_loads(text, 0, NULL) : NULL, *parts, *names;
    json_int_t longest, highest;
    int mark;
    bool is_good = json_unpack(note, "[o i I I o i i i i]", &parts, &mark, &longest, &highest,
                               &names, &found->input_has_reals, &found->target_has_numbers,
                               &found->target_has_reals, &found->is_packed) == 0 &&
                   longest <= chosen->block && highest < INT32_MAX &&
                   json_object_update(found->names, names) == 0 && read_parts(found, parts);
    if (is_good) {
        found->marks.known = mark == ',' ? ',' : '.';
        found->longest = longest;
        found->highest_class = highest;
    }
    json_decref(note);
    return is_good;
}

/* All that the findings depend on, beside the file. */
static uint64_t hash_choice(const choice *chosen)
{
    const uint64_t settings[] = {chosen->kind,
                                 chosen->drops_missing,
                                 chosen->decimal,
                                 chosen->block,
                                 chosen->words ? tokenizer_about(chosen->words)->identity : 0,
                                 chosen->input_columns,
                                 chosen->query.ignores_quotes,
                                 chosen->query.most_rows,
                                 chosen->labels.first,
                                 chosen->labels.count,
                                 chosen->labels.has_numerals};
    uint64_t hash = numbers_hash(0, settings, TH_COUNT(settings));
    for (int64_t column = 0; column < chosen->names.count; column++)
        hash =
            bytes_hash(hash, chosen->names.items[column], strlen(chosen->names.items[column]) + 1);
    return hash;
}

static findings no_findings(const choice *chosen)
{
    return (findings){.marks.known = chosen->decimal, .highest_class = -1, .names = json_object()};
}

th_status findings_get(findings *found, choice *chosen, const th_survey *survey, const char *url,
                       table *file, th_error *error)
{
    char topic[32];
    snprintf(topic, sizeof topic, "table 1 %016" PRIx64, hash_choice(chosen));
    *found = no_findings(chosen);
    if (read_note(found, chosen, survey->recall(survey, url, table_object(file), topic)))
        return TH_OK;
    findings_free(found);
    *found = no_findings(chosen);
    TH_TRY(read_file(found, chosen, url, file, error));
    char *note = write_note(found);
    if (!note)
        return fail_memory(error);
    survey->keep(survey, url, table_object(file), topic, note);
    free(note);
    return TH_OK;
}

void findings_free(findings *found)
{
    free(found->parts.data);
    json_decref(found->names);
}
