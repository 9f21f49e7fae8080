/* Hugging Face's tokenizer.json: byte-level BPE and WordPiece, with the ids that `tokenizers`
 * gives. An open tokenizer does not change, so any number of threads may use it at once. */
#ifndef TOKENIZER_TOKENIZER_H
#define TOKENIZER_TOKENIZER_H

#include "dataset/bytes.h"

typedef struct tokenizer tokenizer;

/* `url` is a tokenizer.json, or the folder that holds one. The end and pad tokens come from the
 * configs beside it, or else from its special tokens. A kind that we lack is TH_UNSUPPORTED. */
th_status tokenizer_open(const th_io *io, const char *url, tokenizer **opened, th_error *error);

/* Takes NULL. */
void tokenizer_close(tokenizer *self);

typedef struct tokenizer_facts {
    int64_t size;      /* the highest id plus one */
    int64_t end;       /* the id that ends a text; -1 for none */
    int64_t pad;       /* the id that fills a short sample; the end's, or else 0, without its own */
    int64_t most_ids;  /* tokenizer_config.json's model_max_length; 0 where it states none */
    uint64_t identity; /* changes with all that decides the ids: for fingerprints */
} tokenizer_facts;

const tokenizer_facts *tokenizer_about(const tokenizer *self);

/* The id of a whole token, such as "<|im_end|>"; -1 for none. */
int64_t tokenizer_find(const tokenizer *self, const char *token);

/* Zeroed, it is empty. Reuse one for many texts, on one thread at a time: it keeps its memory. */
typedef struct token_list {
    int64_t *ids;
    int64_t *types; /* as many: the template's type ids, so 1 for the second text of BERT's pair */
    int64_t count;
    int64_t dropped; /* the ids that `most` cut off */
    int64_t capacity;
    struct token_scratch *scratch;
} token_list;

void token_list_free(token_list *list);

/* UTF-8, which need not end with a NUL. */
typedef struct token_input {
    const char *text;
    uint64_t bytes;
    const char *pair; /* a second text, or NULL */
    uint64_t pair_bytes;
    /* Unless it is 0: ids at most. As with truncation=True the longer text loses its end, and the
     * template's tokens stay. */
    int64_t most;
    bool is_bare; /* without the template, as with add_special_tokens=False */
    /* For a piece of one text, between places that tokenizer_find_cut gave. */
    bool lacks_start, lacks_end;
    bool unifies_newlines; /* CR LF and a lone CR count as LF, as in a file that Python reads */
} token_input;

/* Replaces the list's content by what `tokenizer(text, pair)` gives. TH_DAMAGED for what is not
 * UTF-8; the caller adds where the text is from. */
th_status tokenizer_encode(const tokenizer *self, const token_input *input, token_list *into,
                           th_error *error);

/* The bytes at its start that are UTF-8. */
uint64_t tokenizer_valid_bytes(const char *text, uint64_t bytes);

/* How far tokenizer_find_cut looks to each side of a place. */
uint64_t tokenizer_reach(const tokenizer *self);

/* Finds a place, at `from` or later, where the two sides alone give the ids of the whole; or gives
 * 0. The input may be a part of a long text: if it starts a reach before `from`, a place that is
 * found is the one that the whole would give. It overwrites `work`. */
th_status tokenizer_find_cut(const tokenizer *self, const token_input *input, uint64_t from,
                             token_list *work, uint64_t *cut, th_error *error);

/* Fills a shorter list up to `length` on the right, with the pad token of type 0. */
th_status tokenizer_pad(const tokenizer *self, token_list *list, int64_t length, th_error *error);

/* Replaces the content of `text`, which is then valid UTF-8. Unknown ids are left out. */
th_status tokenizer_decode(const tokenizer *self, const int64_t *ids, int64_t count,
                           bool skips_special, byte_buffer *text, th_error *error);

/* A data set's th_plugin.extension, which offers the host TOKENIZER_EXTENSION. */
const void *tokenizer_extension(const char *id);

#endif
