/* The host links no tokenizer. The data sets `text` and `table` lend it theirs, as this extension
 * of their th_plugin. */
#ifndef INTERNAL_TOKENIZER_H
#define INTERNAL_TOKENIZER_H

#include <trainhost/dataset.h>

#define TOKENIZER_EXTENSION "trainhost.tokenizer"

typedef struct lent_tokenizer lent_tokenizer;

typedef struct lent_facts {
    int64_t size; /* the highest id plus one */
    int64_t end;  /* the id that ends a text; -1 for none */
    int64_t pad;  /* the id that fills a short sample */
} lent_facts;

/* It lives until the next `encode`. */
typedef struct lent_tokens {
    const int64_t *ids;
    const int64_t *types; /* as many: 1 for the second text of BERT's pair */
    int64_t count;
    int64_t dropped; /* the ids that `most` cut off */
} lent_tokens;

/* One thread at a time for each tokenizer. Texts are UTF-8. */
typedef struct tokenizer_table {
    /* `url` is a tokenizer.json, or its folder. `io` is not used after the call. */
    th_status (*open)(const th_io *io, const char *url, lent_tokenizer **opened, lent_facts *facts,
                      th_error *error);
    void (*close)(lent_tokenizer *self); /* takes NULL */

    /* As `tokenizer(text, pair)`, where `pair` may be NULL. Unless `most` is 0, as with
     * truncation=True and that max_length. */
    th_status (*encode)(lent_tokenizer *self, const char *text, const char *pair, int64_t most,
                        lent_tokens *tokens, th_error *error);

    /* As `tokenizer.decode(ids, skip_special_tokens)`. `*text` is valid UTF-8, has a NUL after its
     * `*bytes`, and lives until the next `decode`. */
    th_status (*decode)(lent_tokenizer *self, const int64_t *ids, int64_t count,
                        uint32_t skips_special, const char **text, uint64_t *bytes,
                        th_error *error);
} tokenizer_table;

#endif
