/* A note is a row of whole numbers: the six facts, the number of marks, each mark less the one
 * before it, and each part's rows, offset, bytes and line. */
#include "findings.h"

#include <inttypes.h>
#include <trainhost/helpers/random.h>

#define MOST_NUMBER (INT64_C(1) << 50)

void findings_free(findings *found)
{
    free(found->marks.data);
    free(found->parts.data);
    *found = (findings){0};
}

th_status findings_add_mark(findings *found, text_mark mark, th_error *error)
{
    return bytes_append(&found->marks, &mark, sizeof mark, error);
}

void findings_hash_ids(findings *found, const int64_t *ids, int64_t count)
{
    for (int64_t i = 0; i < count; i++)
        found->hash = (int64_t)(th_random(found->hash, ids[i]) % MOST_NUMBER);
}

th_status findings_join(findings *found, const findings *next, th_error *error)
{
    int64_t before = findings_end(found).count;
    for (int64_t i = 1; i < findings_mark_count(next); i++) {
        const text_mark *mark = &findings_marks(next)[i];
        TH_TRY(findings_add_mark(found, (text_mark){mark->place, before + mark->count}, error));
    }
    findings_hash_ids(found, &next->hash, 1);
    return TH_OK;
}

static th_status write_numbers(byte_buffer *note, const int64_t *numbers, size_t count,
                               th_error *error)
{
    for (size_t i = 0; i < count; i++) {
        char text[24];
        int bytes = snprintf(text, sizeof text, "%s%" PRId64, note->bytes ? " " : "", numbers[i]);
        TH_TRY(bytes_append(note, text, bytes, error));
    }
    return TH_OK;
}

th_status findings_write(const findings *found, byte_buffer *note, th_error *error)
{
    const int64_t facts[] = {found->is_table,
                             found->is_packed,
                             found->hash,
                             found->longest,
                             found->cut_rows,
                             found->unscored_rows,
                             findings_mark_count(found)};
    TH_TRY(write_numbers(note, facts, TH_COUNT(facts), error));
    text_mark last = {0, 0};
    for (int64_t i = 0; i < findings_mark_count(found); last = findings_marks(found)[i++]) {
        const text_mark *mark = &findings_marks(found)[i];
        const int64_t step[] = {mark->place - last.place, mark->count - last.count};
        TH_TRY(write_numbers(note, step, TH_COUNT(step), error));
    }
    for (uint64_t at = 0; at < found->parts.bytes; at += sizeof(table_part)) {
        const table_part *part = (const table_part *)(found->parts.data + at);
        const int64_t numbers[] = {part->rows, part->offset, part->bytes, part->line};
        TH_TRY(write_numbers(note, numbers, TH_COUNT(numbers), error));
    }
    return TH_OK;
}

/* Adds the next number to `*sum`. */
static bool read_number(const char **note, int64_t *sum)
{
    char *end;
    long long number = strtoll(*note, &end, 10);
    bool fits = end > *note && number >= 0 && number < MOST_NUMBER - *sum;
    *sum += fits ? number : 0;
    *note = end;
    return fits;
}

static bool read_parts(findings *found, const char *note)
{
    int64_t rows = 0;
    while (*note) {
        table_part part = {.first_row = rows};
        if (!read_number(&note, &rows) || !read_number(&note, &part.offset) ||
            !read_number(&note, &part.bytes) || !read_number(&note, &part.line))
            return false;
        part.rows = rows - part.first_row;
        if (bytes_append(&found->parts, &part, sizeof part, &(th_error){""}) != TH_OK)
            return false;
    }
    return rows == (found->is_table ? findings_end(found).place : 0);
}

static bool read_all(findings *found, const char *note)
{
    int64_t marks = 0;
    int64_t *facts[] = {&found->is_table, &found->is_packed,     &found->hash, &found->longest,
                        &found->cut_rows, &found->unscored_rows, &marks};
    for (size_t i = 0; i < TH_COUNT(facts); i++)
        if (!read_number(&note, facts[i]))
            return false;
    text_mark mark = {0, 0};
    for (int64_t i = 0; i < marks; i++)
        if (!read_number(&note, &mark.place) || !read_number(&note, &mark.count) ||
            findings_add_mark(found, mark, &(th_error){""}) != TH_OK)
            return false;
    return marks > 0 && findings_marks(found)->count == 0 && read_parts(found, note);
}

bool findings_read(findings *found, const char *note)
{
    if (note && read_all(found, note))
        return true;
    findings_free(found);
    return false;
}
