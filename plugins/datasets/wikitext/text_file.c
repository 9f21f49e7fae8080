#include "text_file.h"

#include <jansson.h>

#include "archive/unpack.h"
#include "dataset/location.h"

enum {
    NAME_BYTES = 32
};

/* What stands before and after the split's name: in the official zips, and in PyTorch's copy. */
static const char *const spellings[][2] = {{"wiki.", ".tokens"}, {"wiki.", ".raw"}, {"", ".txt"}};

static void spell_name(size_t spelling, const char *split, char name[NAME_BYTES])
{
    snprintf(name, NAME_BYTES, "%s%s%s", spellings[spelling][0], split, spellings[spelling][1]);
}

static bool names_split(const void *split, const char *path)
{
    const char *slash = strrchr(path, '/');
    for (size_t spelling = 0; spelling < TH_COUNT(spellings); spelling++) {
        char name[NAME_BYTES];
        spell_name(spelling, split, name);
        if (strcmp(slash ? slash + 1 : path, name) == 0)
            return true;
    }
    return false;
}

static th_status fail_split(const char *source, const char *what, const char *split,
                            th_error *error)
{
    return th_fail(error, TH_NOT_FOUND, "%s: %s wiki.%s.tokens, wiki.%s.raw or %s.txt", source,
                   what, split, split, split);
}

/* `status` and `error` are what came of opening the source as a file. */
static th_status open_in_folder(const th_dataset_context *context, const char *split,
                                th_status status, char **url, byte_stream **stream, th_error *error)
{
    for (size_t spelling = 0; spelling < TH_COUNT(spellings); spelling++) {
        char name[NAME_BYTES];
        spell_name(spelling, split, name);
        stream_close(*stream);
        *stream = NULL;
        free(*url);
        TH_TRY(location_join(context->source, name, url, error));
        th_error refusal;
        th_status opened = stream_open(context->io, *url, NULL, NULL, stream, &refusal);
        if (!location_try_next(opened, &refusal, &status, error))
            break;
    }
    if (status == TH_NOT_FOUND)
        return fail_split(context->source, "not found as a file, nor as a folder with", split,
                          error);
    return status;
}

static th_status open_bytes(const th_dataset_context *context, char **url, byte_stream **stream,
                            th_error *error)
{
    const char *chosen = th_option_text(context->options, "split");
    const char *split = chosen ? chosen : context->evaluating ? "valid" : "train";
    *stream = NULL;
    TH_TRY(string_format(url, error, "%s", context->source));
    th_status status = location_ends_with(*url, "/")
                           ? TH_NOT_FOUND
                           : stream_open(context->io, *url, NULL, NULL, stream, error);
    if (status == TH_NOT_FOUND || status == TH_DENIED)
        return open_in_folder(context, split, status, url, stream, error);
    TH_TRY(status);
    if (stream_starts_with(*stream, "PK\x03\x04")) {
        status = unpack_zip_member(stream, names_split, split, error);
        return status == TH_NOT_FOUND ? fail_split(*url, "holds no", split, error) : status;
    }
    if (chosen)
        return th_fail(error, TH_INVALID,
                       "%s: is one text, but `split` picks from a zip or a folder", *url);
    return unpack_by_content(stream, error);
}

static const char *skip_spaces(const char *at, const char *end)
{
    while (at < end && strchr(" \t\r\n", *at))
        at++;
    return at;
}

/* Whether the waiting piece starts as JSON Lines does, or as one JSON list of objects. */
static bool starts_as_json(const byte_stream *stream)
{
    const char *end = (const char *)stream->next + stream->waiting;
    const char *at = skip_spaces((const char *)stream->next, end);
    if (at < end && *at == '[')
        at = skip_spaces(at + 1, end);
    const char *key = at < end && *at == '{' ? skip_spaces(at + 1, end) : end;
    const char *key_end = key < end && *key == '"' ? memchr(key + 1, '"', end - key - 1) : NULL;
    const char *colon = key_end ? skip_spaces(key_end + 1, end) : end;
    if (colon == end || *colon != ':')
        return false;
    json_error_t fault;
    json_t *first =
        json_loadb(at, smaller(end - at, STREAM_PIECE_BYTES), JSON_DISABLE_EOF_CHECK, &fault);
    if (!first) /* it goes on beyond the piece, or holds a NaN */
        return true;
    json_decref(first);
    at = skip_spaces(at + fault.position, end);
    return at == end || strchr("{,]", *at);
}

th_status text_file_open(const th_dataset_context *context, char **url, byte_stream **stream,
                         th_error *error)
{
    TH_TRY(open_bytes(context, url, stream, error));
    if (context->has_begun != 1) /* the vocabulary that 1.0 stored has the mark in its first word */
        TH_TRY(stream_decode_text(stream, context->memory_limit, error));
    if (!starts_as_json(*stream))
        return TH_OK;
    th_error_set(
        error,
        "%s: is JSON Lines or JSON, whose keys, quotes and escapes would be read as words; "
        "`wikitext` takes plain text, which `jq -r .text FILE > train.txt` writes from "
        "each line's member \"text\"",
        *url);
    return refuse_unless_begun(context->host, context->has_begun, TH_INVALID, error);
}
