/* Finds the query's columns among the file's, as people spell them. */
#include <fnmatch.h>
#include <utf8proc.h>

#include "dataset/sample.h"
#include "file.h"

enum {
    MOST_LISTED = 20,
    AMBIGUOUS = -2,
};

/* In one case and Unicode form, and with single spaces for '_', '-' and white space between its
 * words. The caller frees it; NULL where it is not UTF-8. */
static char *fold_name(const char *name)
{
    char *folded = (char *)utf8proc_NFKC_Casefold((const utf8proc_uint8_t *)name), *to = folded;
    if (!folded)
        return NULL;
    for (const char *from = folded; *from; from++) {
        if (!strchr(" _-\t\r\n", *from))
            *to++ = *from;
        else if (to > folded && to[-1] != ' ')
            *to++ = ' ';
    }
    to[to > folded && to[-1] == ' ' ? -1 : 0] = 0;
    return folded;
}

static bool fits_glob(const char *glob, const char *name)
{
    return *name && fnmatch(glob, name + strspn(name, " "), FNM_CASEFOLD) == 0;
}

bool table_name_fits(const char *given, const char *name)
{
    if (strchr(given, '*'))
        return fits_glob(given, name);
    char *one = fold_name(given), *other = fold_name(name);
    bool fits = one && other && strcmp(one, other) == 0;
    free(one);
    free(other);
    return fits;
}

/* A header's places by name, and by folded name. */
typedef struct name_index {
    const string_list *header;
    json_t *exact, *folded;
} name_index;

static bool index_name(json_t *places, const char *name, int64_t place)
{
    return !name ||
           json_object_set_new_nocheck(
               places, name, json_integer(json_object_get(places, name) ? AMBIGUOUS : place)) == 0;
}

static th_status index_header(name_index *index, th_error *error)
{
    for (int64_t place = 0; place < index->header->count; place++) {
        const char *name = index->header->items[place];
        char *folded = fold_name(name);
        bool done =
            index_name(index->exact, name, place) && index_name(index->folded, folded, place);
        free(folded);
        if (!done)
            return fail_memory(error);
    }
    return TH_OK;
}

static int64_t find_name(const name_index *index, const char *name)
{
    const json_t *place = json_object_get(index->exact, name);
    char *folded = place ? NULL : fold_name(name);
    if (folded && *folded)
        place = json_object_get(index->folded, folded);
    free(folded);
    for (int64_t at = 0; !place && strchr(name, '*') && at < index->header->count; at++)
        if (fits_glob(name, index->header->items[at]))
            return at;
    return place ? json_integer_value(place) : NO_PLACE;
}

static th_status find_column(const name_index *index, const char *names, int64_t *place,
                             th_error *error)
{
    *place = find_name(index, names); /* a name may have a semicolon of its own */
    for (name_list rest = names_of(names), one;
         *place == NO_PLACE && names_cut(&rest, ';', &one);) {
        char *name;
        TH_TRY(string_format(&name, error, "%.*s", (int)(one.end - one.at), one.at));
        *place = find_name(index, name);
        free(name);
    }
    return TH_OK;
}

th_status columns_find(const table *file, const string_list *header, int64_t *places,
                       th_error *error)
{
    const table_query *query = file->query;
    name_index index = {header, json_object(), json_object()};
    th_status status = index_header(&index, error);
    for (uint32_t column = 0; column < query->column_count && status == TH_OK; column++) {
        status = find_column(&index, query->columns[column].names, &places[column], error);
        if (status == TH_OK && places[column] == NO_PLACE && !query->columns[column].is_optional)
            status = TH_NOT_FOUND;
    }
    json_decref(index.exact);
    json_decref(index.folded);
    return status;
}

static th_status fail_absent(const table *file, th_error *error)
{
    const table_column *lacking = file->query->columns;
    for (const int64_t *place = file->places; *place != NO_PLACE || lacking->is_optional; place++)
        lacking++;
    const string_list *header = &file->facts.header;
    th_error_set(error, "%s: has no column \"%.200s\"", file->url, lacking->names);
    for (int64_t place = 0; place < header->count && place < MOST_LISTED; place++) {
        const char *name = header->items[place];
        if (!text_is_utf8(name, strlen(name)))
            return th_fail(error, TH_INVALID, "%s: its header is not UTF-8; save it as UTF-8",
                           file->url);
        th_error_set(error, "%s%s \"%.60s\"", error->message, place ? "," : "; its columns are",
                     name);
    }
    return th_fail(error, TH_INVALID, "%s%s; set `input` and `target` to the columns to use%s",
                   error->message, header->count > MOST_LISTED ? " ..." : "",
                   file->facts.format == TABLE_DELIMITED ? ", which a header row must name" : "");
}

th_status columns_choose(table *file, th_error *error)
{
    th_status status = columns_find(file, &file->facts.header, file->places, error);
    if (status != TH_OK)
        return status == TH_NOT_FOUND ? fail_absent(file, error) : status;
    for (uint32_t column = 0; column < file->query->column_count; column++) {
        int64_t place = file->places[column];
        if (place == AMBIGUOUS)
            return th_fail(error, TH_INVALID,
                           "%s: has several columns named \"%.200s\"; give each a name of its own",
                           file->url, file->query->columns[column].names);
        file->facts.names[column] = place == NO_PLACE ? NULL : file->facts.header.items[place];
    }
    return TH_OK;
}
