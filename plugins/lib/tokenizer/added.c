/* Tokens such as <|endoftext|>, which are found in the text as they are: the leftmost first, and of
 * those the longest. */
#include "stages.h"

static th_status finder_add(added_finder *finder, text_view text, int32_t index, th_error *error)
{
    if (text.bytes > MOST_ADDED_BYTES)
        return th_fail(error, TH_UNSUPPORTED, "has an added token of over %d bytes",
                       MOST_ADDED_BYTES);
    if (text.bytes)
        finder->starts[*text.at] = finder->has_length[text.bytes] = true;
    return token_map_set(&finder->indices, text, index, error);
}

/* As in `tokenizers`, the id that the file states does not count: a new token gets the next. */
static th_status read_token(tokenizer *self, const json_t *entry, int32_t index, int64_t *next_id,
                            token_scratch *work, th_error *error)
{
    const char *content = json_text_of(entry, "content");
    if (!content)
        return th_fail(error, TH_DAMAGED, "has an added token without its content");
    if (!*content)
        return TH_OK;
    int64_t id = tokenizer_find(self, content);
    id = id < 0 ? *next_id : id;
    *next_id = id < *next_id ? *next_id : id + 1;
    self->facts.size = id < self->facts.size ? self->facts.size : id + 1;
    added_tokens *all = &self->added;
    all->tokens[index] =
        (added_token){(int32_t)id, json_flag_of(entry, "special", false),
                      json_flag_of(entry, "single_word", false),
                      json_flag_of(entry, "lstrip", false), json_flag_of(entry, "rstrip", false)};
    text_view text = view_of(content);
    TH_TRY(token_map_set(&all->indices, text, index, error));
    if (!json_flag_of(entry, "normalized", !all->tokens[index].is_special))
        return finder_add(&all->raw, text, index, error);
    TH_TRY(normalizer_apply(&self->normalizer, &text, work, error));
    return finder_add(&all->normalized, text, index, error);
}

th_status added_read(tokenizer *self, const json_t *list, int64_t vocabulary_count, th_error *error)
{
    added_tokens *all = &self->added;
    size_t count = json_array_size(list);
    if (!(all->tokens = calloc(count + 1, sizeof *all->tokens)))
        return fail_memory(error);
    TH_TRY(token_map_reserve(&all->indices, count, error));
    TH_TRY(token_map_reserve(&all->raw.indices, count, error));
    TH_TRY(token_map_reserve(&all->normalized.indices, count, error));
    token_scratch work = {0};
    th_status status = TH_OK;
    int64_t next_id = vocabulary_count;
    for (size_t i = 0; i < count && status == TH_OK; i++)
        status = read_token(self, json_array_get(list, i), (int32_t)i, &next_id, &work, error);
    scratch_free(&work);
    return status;
}

void added_free(added_tokens *self)
{
    free(self->tokens);
    token_map_free(&self->indices);
    token_map_free(&self->raw.indices);
    token_map_free(&self->normalized.indices);
}

/* The index of the longest that starts there, or -1. */
static int32_t match_at(const added_finder *finder, text_view text, uint64_t start, uint64_t *end)
{
    for (uint64_t bytes = smaller(text.bytes - start, finder->indices.longest); bytes; bytes--) {
        *end = start + bytes;
        int32_t index = finder->has_length[bytes]
                            ? token_map_get(&finder->indices, view_between(text, start, *end))
                            : -1;
        if (index >= 0)
            return index;
    }
    return -1;
}

static bool is_of_word(int32_t character)
{
    return character_is_between(character, UTF8PROC_CATEGORY_LU, UTF8PROC_CATEGORY_NL) ||
           utf8proc_category(character) == UTF8PROC_CATEGORY_PC || character == 0x200C ||
           character == 0x200D;
}

static bool touches_word(text_view text, uint64_t start, uint64_t end)
{
    return (start > 0 && is_of_word(character_previous(text, &start))) ||
           (end < text.bytes && is_of_word(character_next(text, &end)));
}

static uint64_t before_spaces(text_view text, uint64_t lowest, uint64_t place)
{
    for (uint64_t at = place; at > lowest && character_is_space(character_previous(text, &at));)
        place = at;
    return place;
}

static uint64_t after_spaces(text_view text, uint64_t place)
{
    for (uint64_t at = place; at < text.bytes && character_is_space(character_next(text, &at));)
        place = at;
    return place;
}

th_status added_apply(const tokenizer *self, const added_finder *finder, text_view text,
                      text_stage next, token_scratch *work, th_error *error)
{
    uint64_t done = 0;
    for (uint64_t at = finder->indices.longest ? 0 : text.bytes, end; at < text.bytes; at++) {
        int32_t index = finder->starts[text.at[at]] ? match_at(finder, text, at, &end) : -1;
        if (index < 0)
            continue;
        const added_token *token = &self->added.tokens[index];
        uint64_t start = token->strips_left ? before_spaces(text, done, at) : at;
        bool counts = !token->is_single_word || !touches_word(text, at, end);
        at = end - 1;
        if (!counts)
            continue;
        if (done < start)
            TH_TRY(next(self, view_between(text, done, start), work, error));
        TH_TRY(scratch_add_id(work, token->id, error));
        done = token->strips_right ? after_spaces(text, end) : end;
    }
    return next(self, view_between(text, done, text.bytes), work, error);
}
