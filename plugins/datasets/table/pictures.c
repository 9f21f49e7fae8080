/* A table comes from anywhere, so a path in it stays a path on the store of its folder. */
#include <strings.h>

#include "convert.h"
#include "dataset/location.h"
#include "dataset/stream.h"

enum {
    MOST_PATH_BYTES = 4096
};

static bool is_local(const char *url)
{
    return !strstr(url, "://") || strncasecmp(url, "file://", 7) == 0;
}

/* With slashes for Windows' backslashes, and as a web server needs it. */
static th_status spell_path(json_span path, const char *folder, byte_buffer *into, th_error *error)
{
    bool is_web = strncasecmp(folder, "http://", 7) == 0 || strncasecmp(folder, "https://", 8) == 0;
    TH_TRY(bytes_resize(into, 0, error));
    while (json_span_bytes(path) > 2 && path.at[0] == '.' && strchr("/\\", path.at[1]))
        path.at += 2;
    for (const char *at = path.at; at < path.end; at++) {
        char spelt[4] = {(char)(*at == '\\' ? '/' : *at)};
        if (is_web && strchr("%?#", *at))
            snprintf(spelt, sizeof spelt, "%%%02X", (uint8_t)*at);
        TH_TRY(bytes_append(into, spelt, strlen(spelt), error));
    }
    return TH_OK;
}

static th_status join_path(converter *self, const char *folder, json_span given, char **url,
                           th_error *error)
{
    TH_TRY(spell_path(given, folder, &self->scratch, error));
    const char *path = (const char *)self->scratch.data;
    bool is_absolute = *path == '/';
    bool climbs = strncmp(path, "../", 3) == 0 || strstr(path, "/../");
    if (strstr(path, "://") || (!is_local(folder) && (is_absolute || climbs)))
        return th_fail(error, TH_DAMAGED,
                       "holds \"%.200s\", which is no path within the table's folder; write the "
                       "paths from one folder on, and name that in `image_folder`",
                       path);
    return location_join(is_absolute ? "" : folder, path, url, error);
}

static th_status find_url(converter *self, json_span path, char **url, th_error *error)
{
    const char *given = self->chosen->image_folder;
    if (given)
        return join_path(self, given, path, url, error);
    char *folder;
    TH_TRY(location_parent(self->row->url, &folder, error));
    th_status status = join_path(self, folder, path, url, error);
    free(folder);
    return status;
}

/* The first reading looks for local files, so that one that is lacking does not stop the run later.
 */
static th_status fetch(converter *self, const char *url, byte_buffer *into, th_error *error)
{
    const choice *chosen = self->chosen;
    th_object object = {.size = sizeof object};
    th_status status = !self->found
                           ? stream_read_object(chosen->io, url, chosen->most_bytes, into, error)
                       : is_local(url) ? chosen->io->stat(chosen->io, url, &object, error)
                                       : TH_OK;
    if (status == TH_OK)
        return TH_OK;
    return th_fail(
        error, status, "names %s%s", error->message,
        status != TH_NOT_FOUND ? ""
        : chosen->image_folder
            ? "; its paths start at `image_folder`"
            : "; its paths start at the table's folder, unless `image_folder` names another");
}

th_status picture_take(converter *self, const table_cell *cell, made_field *into, th_error *error)
{
    th_array *array = &into->field.array;
    *array = (th_array){{TH_UINT8, 1, {(int64_t)cell->count}}, TH_FORM_ENCODED, .data = cell->data};
    if (cell->kind == CELL_BYTES)
        return TH_OK;
    if (cell->kind == CELL_NULL ||
        (cell->kind == CELL_TEXT && json_span_bytes(cell_text(cell)) == 0))
        return converter_fail_missing(self, error);
    if (cell->kind != CELL_TEXT || cell->count > MOST_PATH_BYTES)
        return th_fail(error, TH_DAMAGED, "holds neither an image nor its path");
    char *url = NULL;
    th_status status = find_url(self, cell_text(cell), &url, error);
    if (status == TH_OK)
        status = fetch(self, url, &into->memory, error);
    free(url);
    array->shape.dims[0] = (int64_t)into->memory.bytes;
    array->data = into->memory.data;
    return status;
}
