/* WordPiece: the longest token at a word's start, again and again. */
#include "stages.h"

th_status wordpiece_read(tokenizer *self, const json_t *model, th_error *error)
{
    if (self->unknown < 0)
        return th_fail(error, TH_DAMAGED, "has no unk_token in its WordPiece vocabulary");
    const char *prefix = json_text_of(model, "continuing_subword_prefix");
    int64_t most = json_count_of(model, "max_input_chars_per_word");
    self->wordpiece.most_characters = most < 0 ? 100 : most;
    return string_format(&self->wordpiece.prefix, error, "%s", prefix ? prefix : "##");
}

static int64_t count_characters(text_view word)
{
    int64_t count = 0;
    for (uint64_t at = 0; at < word.bytes; at++)
        count += !byte_continues(word.at[at]);
    return count;
}

/* Moves `*start` past the token, unless `*id` is -1. No token ends within a character. */
static th_status take_longest(const tokenizer *self, text_view word, uint64_t *start,
                              byte_buffer *piece, int32_t *id, th_error *error)
{
    uint64_t prefix_bytes = *start ? strlen(self->wordpiece.prefix) : 0;
    uint64_t bytes = smaller(word.bytes - *start, self->vocabulary.longest);
    TH_TRY(bytes_assign(piece, self->wordpiece.prefix, prefix_bytes, error));
    TH_TRY(bytes_append(piece, word.at + *start, bytes, error));
    *id = -1;
    while (bytes > 0 && (*id = token_map_get(&self->vocabulary,
                                             (text_view){piece->data, prefix_bytes + bytes})) < 0)
        bytes--;
    *start += bytes;
    return TH_OK;
}

th_status wordpiece_encode(const tokenizer *self, text_view word, token_scratch *work,
                           th_error *error)
{
    int64_t most = self->wordpiece.most_characters;
    if ((int64_t)word.bytes > most && count_characters(word) > most)
        return scratch_add_id(work, self->unknown, error);
    int32_t id = token_map_get(&self->vocabulary, word); /* most words are one token */
    if (id >= 0)
        return scratch_add_id(work, id, error);
    uint64_t before = work->ids.bytes;
    id = 0;
    for (uint64_t start = 0; start < word.bytes && id >= 0;) {
        TH_TRY(take_longest(self, word, &start, &work->piece, &id, error));
        TH_TRY(scratch_add_id(work, id, error));
    }
    if (id >= 0)
        return TH_OK;
    work->ids.bytes = before;
    return scratch_add_id(work, self->unknown, error);
}
