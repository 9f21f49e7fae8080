/* Opens tokenizer.json. */
#include <trainhost/helpers/random.h>

#include "dataset/location.h"
#include "stages.h"

#define FILE_NAME "tokenizer.json"

th_status stage_refuse(const char *role, const char *kind, th_error *error)
{
    return th_fail(
        error, TH_UNSUPPORTED,
        "has the %s %.100s, which trainhost lacks; it reads byte-level BPE and WordPiece. "
        "Make the ids with `tokenizers`, and read them with `plugin = tokens`",
        role, kind ? kind : "without a type");
}

th_status stage_read_each(const json_t *part, const char *list, stage_reader read, void *stage,
                          th_error *error)
{
    if (!part || json_is_null(part))
        return TH_OK;
    if (!json_is_kind(part, "Sequence"))
        return read(stage, part, error);
    const json_t *parts = json_object_get(part, list);
    if (!json_is_array(parts))
        return th_fail(error, TH_DAMAGED, "has a Sequence without its \"%s\"", list);
    for (size_t i = 0; i < json_array_size(parts); i++)
        TH_TRY(stage_read_each(json_array_get(parts, i), list, read, stage, error));
    return TH_OK;
}

static th_status read_vocabulary(tokenizer *self, json_t *vocabulary, th_error *error)
{
    if (!json_object_size(vocabulary))
        return th_fail(error, TH_DAMAGED, "has a model without a vocabulary");
    TH_TRY(token_map_reserve(&self->vocabulary, json_object_size(vocabulary), error));
    const char *token;
    const json_t *value;
    json_object_foreach (vocabulary, token, value) {
        json_int_t id = json_is_integer(value) ? json_integer_value(value) : -1;
        if (id < 0 || id >= MOST_TOKENS)
            return th_fail(error, TH_DAMAGED, "gives the token \"%.80s\" no id below %s", token,
                           grouped(MOST_TOKENS).text);
        TH_TRY(token_map_set(&self->vocabulary, view_of(token), (int32_t)id, error));
        self->facts.size = id < self->facts.size ? self->facts.size : id + 1;
    }
    return TH_OK;
}

/* Early files name no type. */
static const char *type_of_model(const json_t *model)
{
    const char *type = json_text_of(model, "type");
    return type                                                 ? type
           : json_object_get(model, "merges")                   ? "BPE"
           : json_object_get(model, "max_input_chars_per_word") ? "WordPiece"
           : json_is_array(json_object_get(model, "vocab"))     ? "Unigram"
                                                                : "WordLevel";
}

static th_status read_model(tokenizer *self, const json_t *model, th_error *error)
{
    if (!json_is_object(model))
        return th_fail(error, TH_INVALID,
                       "has no \"model\", so it is not the " FILE_NAME " that `tokenizers` writes");
    const char *type = type_of_model(model), *unknown = json_text_of(model, "unk_token");
    bool is_bpe = strcmp(type, "BPE") == 0;
    if (!is_bpe && strcmp(type, "WordPiece") != 0)
        return stage_refuse("model", type, error);
    TH_TRY(read_vocabulary(self, json_object_get(model, "vocab"), error));
    self->unknown = token_map_get(&self->vocabulary, view_of(unknown));
    self->encode_word = is_bpe ? bpe_encode : wordpiece_encode;
    return is_bpe ? bpe_read(self, model, error) : wordpiece_read(self, model, error);
}

static th_status read_stages(tokenizer *self, const json_t *root, th_error *error)
{
    const json_t *model = json_object_get(root, "model");
    TH_TRY(read_model(self, model, error));
    TH_TRY(normalizer_read(&self->normalizer, json_object_get(root, "normalizer"), error));
    TH_TRY(splitter_read(&self->splitter, json_object_get(root, "pre_tokenizer"), error));
    TH_TRY(added_read(self, json_object_get(root, "added_tokens"),
                      (int64_t)json_object_size(json_object_get(model, "vocab")), error));
    TH_TRY(template_read(self, json_object_get(root, "post_processor"), error));
    return decoder_read(self, json_object_get(root, "decoder"), error);
}

/* JSON has line breaks only between values, so those of another system make no other tokenizer. */
static uint64_t hash_without_line_breaks(const decoded_text *text)
{
    uint64_t hash = 0;
    for (const char *at = text->data; at < text->data + text->bytes; at++)
        if (*at != '\r' && *at != '\n')
            hash = bytes_hash(hash, at, 1);
    return hash;
}

static th_status read_file(tokenizer *self, const th_io *io, const char *url, th_error *error)
{
    json_file file;
    th_status status = json_file_open(&file, io, url, NULL, error);
    if (status == TH_OK) {
        self->facts.identity = hash_without_line_breaks(&file.text);
        status = read_stages(self, file.head, error);
        if (status != TH_OK)
            th_error_set(error, "%s: %s", url, error->message);
    } else if (status == TH_NOT_FOUND)
        th_error_set(error,
                     "%s; a tokenizer is a " FILE_NAME " or its folder, as "
                     "AutoTokenizer.from_pretrained(NAME).save_pretrained(FOLDER) writes it",
                     error->message);
    json_file_close(&file);
    return status;
}

static th_status read_files(tokenizer *self, const th_io *io, const char *url, th_error *error)
{
    bool is_file = location_ends_with(url, ".json;.json.gz");
    char *other;
    TH_TRY(is_file ? location_parent(url, &other, error)
                   : location_join(url, FILE_NAME, &other, error));
    th_status status = read_file(self, io, is_file ? url : other, error);
    if (status == TH_OK)
        status = configs_read(self, io, is_file ? other : url, error);
    free(other);
    tokenizer_facts *facts = &self->facts;
    facts->identity = th_random(th_random(facts->identity, facts->end), facts->pad);
    return status;
}

th_status tokenizer_open(const th_io *io, const char *url, tokenizer **opened, th_error *error)
{
    tokenizer *self = calloc(1, sizeof *self);
    th_status status = self ? read_files(self, io, url, error) : fail_memory(error);
    if (status != TH_OK)
        tokenizer_close(self);
    *opened = status == TH_OK ? self : NULL;
    return status;
}

void tokenizer_close(tokenizer *self)
{
    if (!self)
        return;
    token_map_free(&self->vocabulary);
    added_free(&self->added);
    splitter_free(&self->splitter);
    bpe_free(&self->bpe);
    free(self->wordpiece.prefix);
    free(self->decoder.prefix);
    free(self->decoder.names);
    free(self);
}

const tokenizer_facts *tokenizer_about(const tokenizer *self)
{
    return &self->facts;
}

int64_t tokenizer_find(const tokenizer *self, const char *token)
{
    int32_t index = token_map_get(&self->added.indices, view_of(token));
    return index >= 0 ? self->added.tokens[index].id
                      : token_map_get(&self->vocabulary, view_of(token));
}
