/* A plain file is one document, which is tokenized in pieces between the places where the tokenizer
 * allows a cut. */
#include <internal/encoding.h>

#include "archive/unpack.h"
#include "text.h"

#define LEAST_SEARCH_BYTES 4096
#define MOST_SEARCH_BYTES (4 << 20)

_Static_assert(MOST_SEARCH_BYTES < STRETCH_BYTES, "a stretch starts before the next one does");

/* The last bytes that were taken from a stream. */
typedef struct text_window {
    const text_set *set;
    byte_stream *stream;
    byte_buffer held;
    token_list tokens;
} text_window;

static uint64_t window_start(const text_window *window)
{
    return window->stream->offset - window->held.bytes;
}

/* Afterwards it ends before `end` only where the text does. */
static th_status window_extend(text_window *window, uint64_t end, th_error *error)
{
    byte_stream *stream = window->stream;
    while (stream->offset < end) {
        TH_TRY(stream_fill(stream, error));
        uint64_t bytes = smaller(stream->waiting, end - stream->offset);
        if (bytes == 0)
            break;
        const uint8_t *zero = memchr(stream->next, 0, bytes);
        if (zero)
            return th_fail(error, TH_DAMAGED, "%s: byte %s: " ENCODING_ZERO_BYTES, stream->url,
                           grouped(stream->offset + (zero - stream->next)).text);
        TH_TRY(bytes_append(&window->held, stream->next, bytes, error));
        stream_advance(stream, bytes);
    }
    return TH_OK;
}

/* Keeps what the tokenizer may look at before `place`. */
static void window_move_to(text_window *window, uint64_t place)
{
    uint64_t before = place - window_start(window);
    uint64_t dropped = before - smaller(before, tokenizer_reach(window->set->tokenizer));
    window->held.bytes -= dropped;
    if (dropped)
        memmove(window->held.data, window->held.data + dropped, window->held.bytes);
}

static void window_free(text_window *window)
{
    free(window->held.data);
    token_list_free(&window->tokens);
}

static token_input window_text(const text_window *window, uint64_t start, uint64_t end)
{
    const char *held = window->held.data ? (const char *)window->held.data : "";
    return (token_input){.text = held + (start - window_start(window)),
                         .bytes = end - start,
                         .unifies_newlines = true};
}

/* The first cut at `from` or later; or the text's end. */
static th_status find_cut(text_window *window, uint64_t from, uint64_t *cut, bool *is_end,
                          th_error *error)
{
    for (uint64_t bytes = LEAST_SEARCH_BYTES; bytes <= MOST_SEARCH_BYTES; bytes *= 4) {
        TH_TRY(window_extend(window, from + bytes, error));
        uint64_t start = window_start(window), end = window->stream->offset;
        const token_input text = window_text(window, start, end);
        TH_TRY(tokenizer_find_cut(window->set->tokenizer, &text, from - start, &window->tokens, cut,
                                  error));
        *is_end = *cut == 0;
        *cut = *is_end ? end : start + *cut;
        if (!*is_end || end < from + bytes)
            return TH_OK;
    }
    return th_fail(error, TH_FAILED,
                   "%s: the tokenizer ends no word before a space or punctuation in the %s bytes "
                   "from byte %s on; split the text into smaller files, or into a table's rows",
                   window->stream->url, grouped(MOST_SEARCH_BYTES).text, grouped(from).text);
}

static th_status encode_piece(text_window *window, uint64_t start, uint64_t end, bool is_first,
                              bool is_last, th_error *error)
{
    token_input piece = window_text(window, start, end);
    piece.lacks_start = !is_first;
    piece.lacks_end = !is_last;
    th_status status = tokenizer_encode(window->set->tokenizer, &piece, &window->tokens, error);
    if (status == TH_DAMAGED)
        start += tokenizer_valid_bytes(piece.text, piece.bytes);
    if (status != TH_OK)
        return th_fail(error, status, "%s: byte %s: %s", window->stream->url, grouped(start).text,
                       error->message);
    window_move_to(window, end);
    return TH_OK;
}

th_status plain_open(const text_set *set, const text_file *file, int64_t stretch,
                     byte_stream **stream, th_error *error)
{
    const th_object *object = table_object(file->table);
    uint64_t start = stretch ? stretch * STRETCH_BYTES - tokenizer_reach(set->tokenizer) : 0;
    TH_TRY(
        stream_open_range(set->io, file->url, object, start, object->bytes - start, stream, error));
    if (stretch > 0)
        return TH_OK;
    TH_TRY(unpack_by_content(stream, error));
    return stream_decode_text(stream, set->memory_limit, error);
}

/* A stretch ends at the first cut from `limit` on, which the next one finds by itself. */
static th_status survey_pieces(text_window *window, text_mark mark, bool is_first, uint64_t limit,
                               findings *found, th_error *error)
{
    const text_set *set = window->set;
    for (bool is_last = false; !is_last && (uint64_t)mark.place < limit; is_first = false) {
        uint64_t cut;
        TH_TRY(
            find_cut(window, smaller(mark.place + set->mark_bytes, limit), &cut, &is_last, error));
        if (cut >= limit)
            TH_TRY(find_cut(window, limit, &cut, &is_last, error));
        TH_TRY(encode_piece(window, mark.place, cut, is_first, is_last, error));
        findings_hash_ids(found, window->tokens.ids, window->tokens.count);
        mark = (text_mark){(int64_t)cut,
                           mark.count + window->tokens.count + (is_last && set->end_token >= 0)};
        TH_TRY(findings_add_mark(found, mark, error));
    }
    return TH_OK;
}

th_status plain_survey(const text_set *set, const text_file *file, int64_t stretch,
                       byte_stream *stream, findings *found, th_error *error)
{
    found->is_packed = stream->below != NULL;
    uint64_t start = stream->offset, limit = (stretch + 1) * STRETCH_BYTES;
    if (found->is_packed || limit >= table_object(file->table)->bytes)
        limit = UINT64_MAX;
    text_window window = {set, stream, {0}, {0}};
    bool is_end = false;
    th_status status =
        stretch ? find_cut(&window, stretch * STRETCH_BYTES, &start, &is_end, error) : TH_OK;
    const text_mark first = {(int64_t)start, 0};
    if (status == TH_OK)
        status = findings_add_mark(found, first, error);
    if (status == TH_OK && !is_end)
        status = survey_pieces(&window, first, stretch == 0, limit, found, error);
    window_free(&window);
    return status;
}

static th_status open_between(const text_set *set, const text_file *file, uint64_t start,
                              uint64_t end, byte_stream **stream, th_error *error)
{
    if (!file->found.is_packed)
        return stream_open_range(set->io, file->url, table_object(file->table), start, end - start,
                                 stream, error);
    TH_TRY(plain_open(set, file, 0, stream, error));
    return stream_read(*stream, NULL, start - smaller(start, (*stream)->offset), &(uint64_t){0},
                       error);
}

static th_status read_pieces(text_window *window, const findings *found, index_range marks,
                             token_sink *sink, th_error *error)
{
    for (int64_t index = marks.first; index < marks.end; index++) {
        const text_mark *mark = &findings_marks(found)[index];
        uint64_t start = mark[0].place, end = mark[1].place;
        TH_TRY(window_extend(window, end, error));
        if (window_start(window) > start || window->stream->offset < end)
            break; /* the caller notices that tokens are lacking */
        bool is_last = index + 2 == findings_mark_count(found);
        TH_TRY(encode_piece(window, start, end, index == 0, is_last, error));
        TH_TRY(sink_add(sink, window->tokens.ids, window->tokens.count, error));
        if (is_last && window->set->end_token >= 0)
            TH_TRY(sink_add(sink, &window->set->end_token, 1, error));
    }
    return TH_OK;
}

th_status plain_read(const text_set *set, const text_file *file, index_range marks,
                     token_sink *sink, th_error *error)
{
    const text_mark *all = findings_marks(&file->found);
    text_window window = {.set = set};
    th_status status = open_between(set, file, all[marks.first].place, all[marks.end].place,
                                    &window.stream, error);
    if (status == TH_OK)
        status = read_pieces(&window, &file->found, marks, sink, error);
    stream_close(window.stream);
    window_free(&window);
    return status;
}
