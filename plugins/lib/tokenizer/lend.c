/* The tokenizer as the host gets it. */
#include <internal/tokenizer.h>

#include "tokenizer.h"

struct lent_tokenizer {
    tokenizer *own;
    token_list tokens;
    byte_buffer text;
};

static void close_lent(lent_tokenizer *self)
{
    if (!self)
        return;
    tokenizer_close(self->own);
    token_list_free(&self->tokens);
    free(self->text.data);
    free(self);
}

static th_status open_lent(const th_io *io, const char *url, lent_tokenizer **opened,
                           lent_facts *facts, th_error *error)
{
    tokenizer *own;
    *opened = NULL;
    TH_TRY(tokenizer_open(io, url, &own, error));
    if (!(*opened = calloc(1, sizeof **opened))) {
        tokenizer_close(own);
        return fail_memory(error);
    }
    (*opened)->own = own;
    const tokenizer_facts *about = tokenizer_about(own);
    *facts = (lent_facts){about->size, about->end, about->pad};
    return TH_OK;
}

static th_status encode(lent_tokenizer *self, const char *text, const char *pair, int64_t most,
                        lent_tokens *tokens, th_error *error)
{
    const token_input input = {.text = text,
                               .bytes = strlen(text),
                               .pair = pair,
                               .pair_bytes = pair ? strlen(pair) : 0,
                               .most = most};
    token_list *list = &self->tokens;
    th_status status = tokenizer_encode(self->own, &input, list, error);
    *tokens = (lent_tokens){list->ids, list->types, list->count, list->dropped};
    return status == TH_OK ? TH_OK : th_fail(error, status, "the text %s", error->message);
}

static th_status decode(lent_tokenizer *self, const int64_t *ids, int64_t count,
                        uint32_t skips_special, const char **text, uint64_t *bytes, th_error *error)
{
    TH_TRY(tokenizer_decode(self->own, ids, count, skips_special, &self->text, error));
    *text = (const char *)self->text.data;
    *bytes = self->text.bytes;
    return TH_OK;
}

const void *tokenizer_extension(const char *id)
{
    static const tokenizer_table table = {open_lent, close_lent, encode, decode};
    return strcmp(id, TOKENIZER_EXTENSION) == 0 ? &table : NULL;
}
