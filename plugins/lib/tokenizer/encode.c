/* Leads a text through the stages. */
#include "stages.h"

void scratch_free(token_scratch *work)
{
    byte_buffer *buffers[] = {&work->ids,           &work->unified, &work->normalized[0],
                              &work->normalized[1], &work->symbols, &work->queue,
                              &work->piece};
    for (size_t i = 0; i < TH_COUNT(buffers); i++)
        free(buffers[i]->data);
    for (int i = 0; i < MOST_STEPS; i++)
        free(work->rewritten[i].data);
    pcre2_match_data_free(work->match);
}

th_status token_list_prepare(token_list *list, th_error *error)
{
    if (!list->scratch && !(list->scratch = calloc(1, sizeof *list->scratch)))
        return fail_memory(error);
    token_scratch *work = list->scratch;
    if (!work->match && !(work->match = pcre2_match_data_create(1, NULL)))
        return fail_memory(error);
    work->marks_words = false;
    list->count = list->dropped = 0;
    return bytes_resize(&work->ids, 0, error);
}

void token_list_free(token_list *list)
{
    if (list->scratch)
        scratch_free(list->scratch);
    free(list->scratch);
    free(list->ids);
    free(list->types);
    *list = (token_list){0};
}

static th_status unify_newlines(text_view *text, byte_buffer *into, th_error *error)
{
    TH_TRY(bytes_resize(into, text->bytes, error));
    into->bytes = 0;
    for (uint64_t at = 0; at < text->bytes; at++)
        if (text->at[at] != '\n' || at == 0 || text->at[at - 1] != '\r')
            into->data[into->bytes++] = text->at[at] == '\r' ? '\n' : text->at[at];
    *text = view_of_buffer(into);
    return TH_OK;
}

static th_status encode_between_added(const tokenizer *self, text_view text, token_scratch *work,
                                      th_error *error)
{
    TH_TRY(normalizer_apply(&self->normalizer, &text, work, error));
    return added_apply(self, &self->added.normalized, text, splitter_apply, work, error);
}

th_status encode_text(const tokenizer *self, text_view text, bool unifies_newlines,
                      token_scratch *work, th_error *error)
{
    if (!text.bytes)
        return TH_OK;
    if (tokenizer_valid_bytes((const char *)text.at, text.bytes) < text.bytes)
        return th_fail(error, TH_DAMAGED, "is not text in UTF-8; convert it, as with iconv");
    if (unifies_newlines && memchr(text.at, '\r', text.bytes))
        TH_TRY(unify_newlines(&text, &work->unified, error));
    return added_apply(self, &self->added.raw, text, encode_between_added, work, error);
}

th_status tokenizer_encode(const tokenizer *self, const token_input *input, token_list *into,
                           th_error *error)
{
    TH_TRY(token_list_prepare(into, error));
    token_scratch *work = into->scratch;
    const text_view text = {(const uint8_t *)input->text, input->bytes};
    const text_view pair = {(const uint8_t *)input->pair, input->pair ? input->pair_bytes : 0};
    TH_TRY(encode_text(self, text, input->unifies_newlines, work, error));
    int64_t first_count = (int64_t)(work->ids.bytes / sizeof(int32_t));
    TH_TRY(encode_text(self, pair, input->unifies_newlines, work, error));
    return template_apply(self, input, first_count, into, error);
}
