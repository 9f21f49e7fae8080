/* A text goes through these in turn: the added tokens are taken out, the normalizer rewrites the
 * rest, the splitter (the file's "pre_tokenizer") cuts that into words, the model turns each word
 * into ids, and the template (its "post_processor") frames them.
 *
 * Each `_read` takes its member of tokenizer.json, which may be NULL, and fills a zeroed struct
 * that is to be freed also after a failure. Its messages complete "the file ...". */
#ifndef TOKENIZER_STAGES_H
#define TOKENIZER_STAGES_H

#define PCRE2_CODE_UNIT_WIDTH 8
#include <pcre2.h>

#include "dataset/json_file.h"
#include "token_map.h"
#include "tokenizer.h"

#define MOST_STEPS 16         /* of a normalizer or a splitter */
#define MOST_TOKENS (1 << 22) /* of a vocabulary */
#define WORD_END (-1)

/* What one thread needs to encode. */
typedef struct token_scratch {
    byte_buffer ids;  /* int32_t, of the texts without the template */
    bool marks_words; /* with a WORD_END after each */
    byte_buffer unified;
    byte_buffer normalized[2];
    byte_buffer rewritten[MOST_STEPS];
    byte_buffer symbols, queue, piece;
    pcre2_match_data *match;
} token_scratch;

void scratch_free(token_scratch *work);

/* Gives the list its scratch. */
th_status token_list_prepare(token_list *list, th_error *error);

static inline th_status scratch_add_id(token_scratch *work, int32_t id, th_error *error)
{
    byte_buffer *ids = &work->ids;
    if (ids->bytes + sizeof id >= ids->capacity)
        return bytes_append(ids, &id, sizeof id, error);
    memcpy(ids->data + ids->bytes, &id, sizeof id); /* nothing reads a NUL after them */
    ids->bytes += sizeof id;
    return TH_OK;
}

/* Appends a text's ids to the scratch's. */
th_status encode_text(const tokenizer *self, text_view text, bool unifies_newlines,
                      token_scratch *work, th_error *error);

/* Reading the file */

static inline bool json_is_kind(const json_t *part, const char *type)
{
    const char *own = json_text_of(part, "type");
    return own && strcmp(own, type) == 0;
}

static inline bool json_flag_of(const json_t *part, const char *key, bool usual)
{
    const json_t *member = json_object_get(part, key);
    return json_is_boolean(member) ? json_is_true(member) : usual;
}

/* Refuses a `role`, such as "normalizer", of this kind. */
th_status stage_refuse(const char *role, const char *kind, th_error *error);

typedef th_status (*stage_reader)(void *stage, const json_t *part, th_error *error);

/* Calls `read` for the part; or, if it is a Sequence, for each one in its member `list`. */
th_status stage_read_each(const json_t *part, const char *list, stage_reader read, void *stage,
                          th_error *error);

/* The normalizer */

/* Gives a character's replacement, of at most three, and returns their number. */
typedef int (*character_rule)(int32_t character, int32_t *into);

typedef struct normalizer {
    struct normalizer_step {
        character_rule rule;
        utf8proc_option_t form; /* where there is no rule */
        int8_t of_ascii[128];   /* the rule's answers; -1 where that is not one ASCII character */
    } steps[MOST_STEPS];
    int count;
} normalizer;

th_status normalizer_read(normalizer *self, const json_t *part, th_error *error);

/* `*text` may then lie in the scratch, until the next call. */
th_status normalizer_apply(const normalizer *self, text_view *text, token_scratch *work,
                           th_error *error);

/* The splitter */

typedef struct splitter {
    struct splitter_step {
        enum {
            STEP_SPLIT,
            STEP_PREFIX_SPACE,
            STEP_BYTES
        } kind;
        pcre2_code *pattern;
        bool is_native; /* PCRE2's JIT has compiled it */
        bool drops_matches, drops_gaps;
    } steps[MOST_STEPS];
    int count;
} splitter;

th_status splitter_read(splitter *self, const json_t *part, th_error *error);
void splitter_free(splitter *self);

/* Passes each word to the model. */
th_status splitter_apply(const tokenizer *self, text_view text, token_scratch *work,
                         th_error *error);

/* The models. Their `_read` follows that of the vocabulary. */

typedef struct bpe {
    struct bpe_merge *merges; /* a hash table by the pair */
    uint64_t slot_count;
    int32_t of_character[BYTE_CHARACTERS_END];
    bool *is_whole; /* by id: its text as a word gives just this token */
    bool fuses_unknown;
} bpe;

th_status bpe_read(tokenizer *self, const json_t *model, th_error *error);
void bpe_free(bpe *self);
th_status bpe_encode(const tokenizer *self, text_view word, token_scratch *work, th_error *error);

typedef struct wordpiece {
    char *prefix; /* of a piece that continues a word */
    int64_t most_characters;
} wordpiece;

th_status wordpiece_read(tokenizer *self, const json_t *model, th_error *error);
th_status wordpiece_encode(const tokenizer *self, text_view word, token_scratch *work,
                           th_error *error);

/* The added tokens */

#define MOST_ADDED_BYTES 1024

typedef struct added_token {
    int32_t id;
    bool is_special, is_single_word, strips_left, strips_right;
} added_token;

typedef struct added_finder {
    token_map indices; /* among the tokens */
    bool starts[256];
    bool has_length[MOST_ADDED_BYTES + 1];
} added_finder;

typedef struct added_tokens {
    added_token *tokens;
    token_map indices;            /* by their content as the file has it */
    added_finder raw, normalized; /* in the text before the normalizer, and after it */
} added_tokens;

/* After the vocabulary and the normalizer. It raises the tokenizer's size. */
th_status added_read(tokenizer *self, const json_t *list, int64_t vocabulary_count,
                     th_error *error);
void added_free(added_tokens *self);

typedef th_status (*text_stage)(const tokenizer *self, text_view text, token_scratch *work,
                                th_error *error);

/* Appends the ids of the tokens that it finds, and passes what lies between them to `next`. */
th_status added_apply(const tokenizer *self, const added_finder *finder, text_view text,
                      text_stage next, token_scratch *work, th_error *error);

/* The template */

#define MOST_TEMPLATE_ITEMS 64
#define FIRST_TEXT (-1)
#define SECOND_TEXT (-2)

typedef struct template_form {
    struct template_item {
        int32_t id; /* or FIRST_TEXT or SECOND_TEXT */
        int32_t type;
    } items[MOST_TEMPLATE_ITEMS];
    int count;
} template_form;

/* After the added tokens. */
th_status template_read(tokenizer *self, const json_t *part, th_error *error);

/* Fills the list from its scratch's ids, of which `first_count` are the first text's. */
th_status template_apply(const tokenizer *self, const token_input *input, int64_t first_count,
                         token_list *into, th_error *error);

/* The decoder */

typedef struct token_name {
    text_view text; /* NULL where no token has the id */
    bool is_special;
} token_name;

typedef struct decoder {
    enum {
        DECODER_NONE,
        DECODER_BYTES,
        DECODER_WORDPIECE
    } kind;
    char *prefix;
    bool cleans_up;
    token_name *names; /* by id */
} decoder;

/* After the added tokens. */
th_status decoder_read(tokenizer *self, const json_t *part, th_error *error);

/* Sets the facts that the files in `folder` decide. Its messages name the URL. */
th_status configs_read(tokenizer *self, const th_io *io, const char *folder, th_error *error);

struct tokenizer {
    tokenizer_facts facts;
    token_map vocabulary;
    int32_t unknown; /* -1 for none */
    added_tokens added;
    normalizer normalizer;
    splitter splitter;
    text_stage encode_word;
    bpe bpe;
    wordpiece wordpiece;
    template_form single, pair;
    decoder decoder;
};

#endif
