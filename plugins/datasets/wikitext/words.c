#include "words.h"

#include <internal/encoding.h>
#include <inttypes.h>

enum {
    MOST_WORD_BYTES = 1 << 16
};

typedef struct cutter {
    word_taker take;
    void *user;
    int64_t line;       /* from 1 */
    uint32_t previous;  /* the last whole character */
    uint32_t character; /* the bits so far of the next */
    uint32_t lowest;    /* that needs as many bytes as that one */
    int missing;        /* of its bytes */
    size_t whole;       /* the word's bytes before it */
    size_t bytes;
    char word[MOST_WORD_BYTES + 1];
} cutter;

static bool is_space(uint32_t c)
{
    if (c < 0x80)
        return (c >= 0x09 && c <= 0x0D) || (c >= 0x1C && c <= 0x20);
    return c == 0x85 || c == 0xA0 || c == 0x1680 || (c >= 0x2000 && c <= 0x200A) || c == 0x2028 ||
           c == 0x2029 || c == 0x202F || c == 0x205F || c == 0x3000;
}

static th_status fail_encoding(th_error *error)
{
    return th_fail(error, TH_DAMAGED, "is not text in UTF-8; convert it, as with iconv");
}

static th_status add_character(cutter *text, uint32_t character, th_error *error)
{
    bool ends_line = character == '\r' || (character == '\n' && text->previous != '\r');
    text->previous = character;
    if (!is_space(character)) {
        text->whole = text->bytes;
        return TH_OK;
    }
    text->word[text->whole] = 0;
    if (text->whole > 0)
        TH_TRY(text->take(text->user, text->word, error));
    text->whole = text->bytes = 0;
    if (ends_line) {
        TH_TRY(text->take(text->user, "<eos>", error));
        text->line++;
    }
    return TH_OK;
}

static th_status add_byte(cutter *text, uint8_t byte, th_error *error)
{
    static const uint32_t lowest[] = {0, 0x80, 0x800, 0x10000};
    if (byte == 0)
        return th_fail(error, TH_DAMAGED, ENCODING_ZERO_BYTES);
    if (text->bytes == MOST_WORD_BYTES)
        return th_fail(error, TH_DAMAGED, "has a word of over %d bytes", MOST_WORD_BYTES - 1);
    text->word[text->bytes++] = (char)byte;
    if ((text->missing > 0) != ((byte & 0xC0) == 0x80) || byte > 0xF4)
        return fail_encoding(error);
    if (text->missing > 0) {
        text->missing--;
        text->character = text->character << 6 | (byte & 0x3F);
    } else {
        text->missing = (byte >= 0xC0) + (byte >= 0xE0) + (byte >= 0xF0);
        text->character = byte & 0x7F >> text->missing;
        text->lowest = lowest[text->missing];
    }
    if (text->missing > 0)
        return TH_OK;
    uint32_t character = text->character;
    if (character < text->lowest || character > 0x10FFFF || character >> 11 == 0xD800 >> 11)
        return fail_encoding(error);
    return add_character(text, character, error);
}

/* An empty piece is the end, which also ends a last line that has no line break. */
static th_status add_piece(cutter *text, const uint8_t *piece, uint64_t bytes, th_error *error)
{
    for (uint64_t at = 0; at < bytes; at++)
        TH_TRY(add_byte(text, piece[at], error));
    bool is_open = text->missing > 0 || (text->previous != '\n' && text->previous != '\r');
    return bytes == 0 && is_open ? add_byte(text, '\n', error) : TH_OK;
}

static th_status cut_stream(cutter *text, byte_stream *stream, th_error *error)
{
    for (uint64_t bytes = 1; bytes > 0; stream_advance(stream, bytes)) {
        TH_TRY(stream_fill(stream, error));
        bytes = stream->waiting;
        th_status status = add_piece(text, stream->next, bytes, error);
        if (status != TH_OK)
            return th_fail(error, status, "%s:%" PRId64 ": %s", stream->url, text->line,
                           error->message);
    }
    return TH_OK;
}

th_status words_read(byte_stream *stream, word_taker take, void *user, th_error *error)
{
    cutter *text = calloc(1, sizeof *text);
    if (!text)
        return fail_memory(error);
    text->take = take;
    text->user = user;
    text->line = 1;
    text->previous = '\n';
    th_status status = cut_stream(text, stream, error);
    free(text);
    return status;
}
