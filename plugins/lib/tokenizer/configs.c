/* tokenizer.json does not say which tokens end and pad a text. The files beside it may. */
#include "dataset/location.h"
#include "dataset/stream.h"
#include "stages.h"

#define MOST_CONFIG_BYTES (4 << 20)

static const char *const usual_ends[] = {"<|endoftext|>", "<|end_of_text|>", "</s>",  "<eos>",
                                         "<|eos|>",       "[EOS]",           "[SEP]", NULL};
static const char *const usual_pads[] = {"[PAD]", "<pad>", "<|pad|>", "<|padding|>", NULL};

/* Integers are read as reals, since a model_max_length of 10^30 stands for none. */
static th_status parse_config(const byte_buffer *stored, json_t **config, th_error *error)
{
    decoded_text text;
    json_error_t fault;
    th_status status = encoding_decode(stored->data, stored->bytes, &text, error);
    if (status == TH_OK &&
        !(*config = json_loadb(text.data, text.bytes, JSON_DECODE_INT_AS_REAL, &fault)))
        status = th_fail(error, TH_DAMAGED, "is not JSON, at line %d: %s", fault.line, fault.text);
    free(text.converted);
    return status;
}

/* NULL where it is absent, which a bucket that hides its listing tells by a denial. */
static th_status fetch_config(const th_io *io, const char *folder, const char *name,
                              json_t **config, th_error *error)
{
    char *url;
    *config = NULL;
    TH_TRY(location_join(folder, name, &url, error));
    byte_buffer stored = {0};
    th_status status = stream_read_object(io, url, MOST_CONFIG_BYTES, &stored, error);
    if (status == TH_NOT_FOUND || status == TH_DENIED)
        status = TH_OK;
    else if (status == TH_OK && (status = parse_config(&stored, config, error)) != TH_OK)
        th_error_set(error, "%s: %s", url, error->message);
    free(stored.data);
    free(url);
    return status;
}

/* A token's text, an object with that as its "content", an id, or a list of ids. */
static int64_t id_of(const tokenizer *self, const json_t *value)
{
    if (json_is_array(value))
        value = json_array_get(value, 0);
    if (json_is_object(value))
        value = json_object_get(value, "content");
    if (json_is_string(value))
        return tokenizer_find(self, json_string_value(value));
    double id = json_is_number(value) ? json_number_value(value) : -1;
    return id >= 0 && id < (double)self->facts.size ? (int64_t)id : -1;
}

static th_status consult(tokenizer *self, const th_io *io, const char *folder, const char *name,
                         bool has_ids, th_error *error)
{
    json_t *config;
    TH_TRY(fetch_config(io, folder, name, &config, error));
    tokenizer_facts *facts = &self->facts;
    if (facts->end < 0)
        facts->end = id_of(self, json_object_get(config, has_ids ? "eos_token_id" : "eos_token"));
    if (facts->pad < 0)
        facts->pad = id_of(self, json_object_get(config, has_ids ? "pad_token_id" : "pad_token"));
    double most = json_number_value(json_object_get(config, "model_max_length"));
    if (!facts->most_ids && most >= 1 && most <= INT32_MAX)
        facts->most_ids = (int64_t)most;
    json_decref(config);
    return TH_OK;
}

static int64_t first_known(const tokenizer *self, const char *const *tokens, int64_t otherwise)
{
    for (; *tokens; tokens++)
        if (token_map_get(&self->added.indices, view_of(*tokens)) >= 0)
            return tokenizer_find(self, *tokens);
    return otherwise;
}

th_status configs_read(tokenizer *self, const th_io *io, const char *folder, th_error *error)
{
    tokenizer_facts *facts = &self->facts;
    facts->end = facts->pad = -1;
    TH_TRY(consult(self, io, folder, "tokenizer_config.json", false, error));
    if (facts->end < 0 || facts->pad < 0)
        TH_TRY(consult(self, io, folder, "special_tokens_map.json", false, error));
    if (facts->end < 0)
        TH_TRY(consult(self, io, folder, "config.json", true, error));
    if (facts->end < 0)
        facts->end = first_known(self, usual_ends, -1);
    if (facts->pad < 0)
        facts->pad = first_known(self, usual_pads, facts->end < 0 ? 0 : facts->end);
    return TH_OK;
}
