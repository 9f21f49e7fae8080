/* From ids back to text. */
#include "stages.h"

#define REPLACEMENT "\xEF\xBF\xBD"

static th_status read_one(void *stage, const json_t *part, th_error *error)
{
    decoder *self = stage;
    if (!json_is_kind(part, "ByteLevel") && !json_is_kind(part, "WordPiece"))
        return stage_refuse("decoder", json_text_of(part, "type"), error);
    if (self->kind != DECODER_NONE)
        return stage_refuse("decoder", "Sequence of several", error);
    self->kind = json_is_kind(part, "ByteLevel") ? DECODER_BYTES : DECODER_WORDPIECE;
    self->cleans_up = self->kind == DECODER_WORDPIECE && json_flag_of(part, "cleanup", true);
    const char *prefix = json_text_of(part, "prefix");
    return string_format(&self->prefix, error, "%s", prefix ? prefix : "##");
}

/* `added` is NULL where the map's values are ids, and else what they index. */
static void name_tokens(token_name *names, const token_map *map, const added_token *added)
{
    for (const token_entry *each = map->slots; each < map->slots + map->slot_count; each++)
        if (each->bytes)
            names[added ? added[each->value].id : each->value] =
                (token_name){token_map_text(map, each), added && added[each->value].is_special};
}

th_status decoder_read(tokenizer *self, const json_t *part, th_error *error)
{
    token_name *names = self->decoder.names = calloc(self->facts.size, sizeof *names);
    if (!names)
        return fail_memory(error);
    name_tokens(names, &self->vocabulary, NULL);
    name_tokens(names, &self->added.indices, self->added.tokens);
    name_tokens(names, &self->added.normalized.indices, self->added.tokens);
    return stage_read_each(part, "decoders", read_one, &self->decoder, error);
}

/* A token with any other character, as an added one may be, stands for itself. */
static th_status add_as_bytes(text_view token, byte_buffer *text, th_error *error)
{
    uint64_t before = text->bytes;
    for (uint64_t at = 0; at < token.bytes;) {
        int byte = character_to_byte(character_next(token, &at));
        if (byte < 0) {
            text->bytes = before;
            return bytes_append(text, token.at, token.bytes, error);
        }
        TH_TRY(bytes_append(text, &(uint8_t){byte}, 1, error));
    }
    return TH_OK;
}

/* In what follows `start`: takes the spaces from before punctuation and English contractions. */
static void clean_up(byte_buffer *text, uint64_t start)
{
    static const char *const changes[][2] = {
        {" .", "."},   {" ?", "?"},     {" !", "!"},    {" ,", ","},
        {" ' ", "'"},  {" n't", "n't"}, {" 'm", "'m"},  {" do not", " don't"},
        {" 's", "'s"}, {" 've", "'ve"}, {" 're", "'re"}};
    for (size_t i = 0; i < TH_COUNT(changes); i++) {
        size_t old_bytes = strlen(changes[i][0]), new_bytes = strlen(changes[i][1]);
        for (char *at = (char *)text->data + start; (at = strstr(at, changes[i][0]));) {
            at = mempcpy(at, changes[i][1], new_bytes);
            memmove(at, at + old_bytes - new_bytes, strlen(at + old_bytes - new_bytes) + 1);
            text->bytes -= old_bytes - new_bytes;
        }
    }
}

static th_status add_as_word(const decoder *self, text_view token, bool is_first, byte_buffer *text,
                             th_error *error)
{
    uint64_t start = text->bytes;
    const text_view prefix = view_of(self->prefix);
    bool continues = !is_first && self->kind == DECODER_WORDPIECE && token.bytes >= prefix.bytes &&
                     memcmp(token.at, prefix.at, prefix.bytes) == 0;
    if (continues)
        token = view_between(token, prefix.bytes, token.bytes);
    TH_TRY(bytes_append(text, " ", !is_first && !continues, error));
    TH_TRY(bytes_append(text, token.at, token.bytes, error));
    if (self->cleans_up)
        clean_up(text, start);
    return TH_OK;
}

/* Of bytes that start no character: as many as could have begun one, or else one. */
static uint64_t broken_bytes(text_view text)
{
    uint64_t bytes = 1;
    for (; bytes < smaller(text.bytes, 3); bytes++) {
        uint8_t completed[] = {0x80, 0x80, 0x80, 0x80};
        memcpy(completed, text.at, bytes + 1);
        uint64_t end = 0;
        if (character_next((text_view){completed, 4}, &end) < 0 || end <= bytes + 1)
            break;
    }
    return bytes;
}

static th_status mend(text_view text, byte_buffer *into, th_error *error)
{
    TH_TRY(bytes_resize(into, 0, error));
    for (;;) {
        uint64_t valid = tokenizer_valid_bytes((const char *)text.at, text.bytes);
        TH_TRY(bytes_append(into, text.at, valid, error));
        text = view_between(text, valid, text.bytes);
        if (!text.bytes)
            return TH_OK;
        TH_TRY(bytes_append(into, REPLACEMENT, strlen(REPLACEMENT), error));
        text = view_between(text, broken_bytes(text), text.bytes);
    }
}

th_status tokenizer_decode(const tokenizer *self, const int64_t *ids, int64_t count,
                           bool skips_special, byte_buffer *text, th_error *error)
{
    const decoder *own = &self->decoder;
    byte_buffer joined = {0};
    th_status status = TH_OK;
    for (int64_t i = 0, added = 0; i < count && status == TH_OK; i++) {
        const token_name *name =
            ids[i] >= 0 && ids[i] < self->facts.size ? &own->names[ids[i]] : NULL;
        if (name && name->text.at && !(skips_special && name->is_special))
            status = own->kind == DECODER_BYTES
                         ? add_as_bytes(name->text, &joined, error)
                         : add_as_word(own, name->text, added++ == 0, &joined, error);
    }
    if (status == TH_OK)
        status = mend(view_of_buffer(&joined), text, error);
    free(joined.data);
    return status;
}
