#include "json_file.h"

#include <internal/json_weight.h>

#include "gzip.h"

#define MOST_JSON_BYTES (UINT64_C(256) << 20)
#define MOST_WEIGHT (UINT64_C(256) << 20)

static th_status fail_syntax(const json_file *file, const char *at, const json_error_t *fault,
                             th_error *error)
{
    size_t line = 1;
    for (const char *each = file->text.data; each < at; each++)
        line += *each == '\n';
    return th_fail(error, TH_DAMAGED, "%s:%zu: is not JSON: %s", file->url, line,
                   file->text.bytes && *file->text.data == '<' ? "it looks like a web page"
                                                               : fault->text);
}

static th_status fail_weight(const json_file *file, th_status status, th_error *error)
{
    return th_fail(
        error, status,
        "%s: is cut off, or holds far more than an index does: parsed, it would pass the "
        "limit of %s bytes",
        file->url, grouped(MOST_WEIGHT).text);
}

static th_status read_text(json_file *file, const th_io *io, th_error *error)
{
    byte_stream *stream;
    th_status status = stream_open(io, file->url, NULL, NULL, &stream, error);
    if (status == TH_OK)
        status = gzip_unpack(&stream, error);
    if (status == TH_OK)
        status = stream_read_rest(stream, MOST_JSON_BYTES, &file->stored, error);
    stream_close(stream);
    TH_TRY(status);
    status = encoding_decode(file->stored.data, file->stored.bytes, &file->text, error);
    if (file->text.converted) {
        free(file->stored.data);
        file->stored = (byte_buffer){0};
    }
    return status == TH_OK ? TH_OK : th_fail(error, status, "%s: %s", file->url, error->message);
}

/* Parses what stands around the entries. */
static th_status parse_head(json_file *file, bool has_list, th_error *error)
{
    const char *start = file->text.data, *rest = file->entries.end;
    size_t before = file->entries.at - start, after = start + file->text.bytes - rest;
    file->weight = json_weight(start, before) + json_weight(rest, after);
    if (file->weight > MOST_WEIGHT)
        return fail_weight(file, has_list ? TH_FAILED : TH_UNSUPPORTED, error);
    byte_buffer head = {0};
    TH_TRY(bytes_resize(&head, before + after, error));
    memcpy(mempcpy(head.data, start, before), rest, after);
    json_error_t fault;
    file->head = json_loadb((const char *)head.data, head.bytes, 0, &fault);
    free(head.data);
    if (file->head)
        return TH_OK;
    size_t at = smaller(fault.position, before + after);
    return fail_syntax(file, at <= before ? start + at : rest + (at - before), &fault, error);
}

th_status json_file_open(json_file *file, const th_io *io, const char *url, const char *list,
                         th_error *error)
{
    *file = (json_file){.url = url};
    TH_TRY(read_text(file, io, error));
    json_span whole = {file->text.data, file->text.data + file->text.bytes}, value;
    file->entries = (json_span){whole.end, whole.end};
    bool has_list = list && json_span_find(whole, list, strlen(list), &value) &&
                    json_span_open(value, "[]", &file->entries);
    return parse_head(file, has_list, error);
}

th_status json_file_next(json_file *file, th_error *error)
{
    if (file->entry && file->keeps_entry)
        file->weight += file->entry_weight;
    json_decref(file->entry);
    file->entry = NULL;
    file->keeps_entry = false;
    json_span item;
    if (!json_span_cut(&file->entries, &item))
        return TH_OK;
    file->entry_weight = json_weight(item.at, json_span_bytes(item));
    if (file->weight + file->entry_weight > MOST_WEIGHT)
        return fail_weight(file, TH_FAILED, error);
    json_error_t fault;
    file->entry = json_loadb(item.at, json_span_bytes(item), JSON_DECODE_ANY, &fault);
    return file->entry ? TH_OK
                       : fail_syntax(file, item.at + smaller(fault.position, json_span_bytes(item)),
                                     &fault, error);
}

void json_file_close(json_file *file)
{
    json_decref(file->entry);
    json_decref(file->head);
    free(file->text.converted);
    free(file->stored.data);
}
