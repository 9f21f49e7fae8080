/* trainhost generate: a language model continues a text. Each token takes a pass over the whole
 * window, in which what follows the text so far cannot change the scores. */
#include "base/random.h"
#include "checkpoint/safetensors.h"
#include "commands.h"
#include "flags.h"
#include "inference.h"
#include "train/job_tokenizer.h"

#include <math.h>

#define USUAL_TOKENS 64
#define REPLACEMENT "\xEF\xBF\xBD" /* stands for a character whose bytes are yet to come */

typedef struct writer {
    stored_model model;
    job_tokenizer words;
    int64_t tokens;
    double temperature;
    LIST(int64_t) ids; /* the prompt's, and then the new ones */
    size_t prompt_ids;
    size_t printed; /* bytes of the continuation */
} writer;

/* `chance` is from 0 to 1. */
static int64_t choose(const float *scores, int64_t count, double temperature, double chance)
{
    int64_t best = 0;
    for (int64_t k = 1; k < count; k++)
        best = scores[k] > scores[best] ? k : best;
    double total = 0;
    for (int64_t k = 0; k < count && temperature > 0; k++)
        total += exp(((double)scores[k] - scores[best]) / temperature);
    double left = chance * total;
    for (int64_t k = 0; k < count && temperature > 0; k++)
        if ((left -= exp(((double)scores[k] - scores[best]) / temperature)) < 0)
            return k;
    return best;
}

/* `window` has room for the model's sample. */
static th_status next_token(writer *self, int64_t *window, int64_t *token, th_error *error)
{
    const job *work = &self->model.work;
    const size_t known = MIN(self->ids.count, (size_t)work->eval.inputs[0].dims[0]);
    memcpy(window, self->ids.items + self->ids.count - known, known * sizeof *window);
    float **outputs;
    th_status status = inference_run(&self->model, &(batch){.count = 1, .inputs = {(char *)window}},
                                     &outputs, error);
    const float *scores = status == TH_OK ? outputs[0] + (known - 1) * (size_t)work->classes : NULL;
    if (scores && !floats_are_finite(scores, work->classes))
        status = th_fail(error, TH_FAILED, "%s: its scores overflow", self->model.saved.model.url);
    const uint64_t key =
        random_bits((uint64_t)options_integer(work->config.run, "seed"), RANDOM_GENERATE);
    if (status == TH_OK) /* a model may have spare rows, which no text has */
        *token = choose(scores, MIN(work->classes, self->words.facts.size), self->temperature,
                        ldexp((double)(random_bits(key, self->ids.count) >> 11), -53));
    free(outputs);
    return status;
}

static bool is_unwanted(uint32_t code)
{
    return code != '\n' && code != '\t' && printable_steers(code);
}

static th_status print_news(writer *self, bool is_last, th_error *error)
{
    const char *text;
    uint64_t bytes;
    TH_TRY(self->words.table->decode(self->words.opened, self->ids.items + self->prompt_ids,
                                     (int64_t)(self->ids.count - self->prompt_ids), true, &text,
                                     &bytes, error));
    if (bytes > self->printed && (is_last || !text_ends_with(text, REPLACEMENT))) {
        char *shown = printable_escape(text + self->printed, is_unwanted);
        fputs(shown, stdout);
        free(shown);
        self->printed = bytes;
    }
    if (is_last)
        putchar('\n');
    fflush(stdout);
    return TH_OK;
}

/* An empty one starts a new text. */
static th_status read_prompt(writer *self, const char *prompt, th_error *error)
{
    lent_tokens tokens;
    if (!text_is_utf8(prompt))
        return th_fail(error, TH_INVALID, "the prompt is not UTF-8");
    TH_TRY(self->words.table->encode(self->words.opened, prompt, NULL, 0, &tokens, error));
    for (int64_t i = 0; i < tokens.count; i++)
        *list_add(&self->ids) = tokens.ids[i];
    if (!tokens.count && self->words.facts.end >= 0)
        *list_add(&self->ids) = self->words.facts.end;
    self->prompt_ids = self->ids.count;
    return self->prompt_ids ? TH_OK : th_fail(error, TH_INVALID, "the prompt is empty");
}

static th_status fit_model(writer *self, th_error *error)
{
    stored_model *model = &self->model;
    const th_shape sample = {
        TH_INT64, 1, {inference_length(model, (int64_t)self->prompt_ids + self->tokens - 1)}};
    if (sample.dims[0] > 0)
        TH_TRY(inference_fit(model, &sample, 1, 1, error));
    const th_shape scores = {TH_FLOAT32, 3, {1, sample.dims[0], model->work.classes}};
    if (sample.dims[0] <= 0 ||
        !shape_equal(&model->work.engine.programs.items[0].made.outputs.items[0].shape, &scores))
        return th_fail(error, TH_INVALID,
                       "%s: is no language model, which scores the next token at each position; "
                       "try `trainhost predict`",
                       model->saved.model.url);
    return TH_OK;
}

static th_status generate(writer *self, workspace *space, const arguments *given, th_error *error)
{
    job *work = &self->model.work;
    TH_TRY(stored_model_begin(&self->model, space, given, error));
    TH_TRY(job_tokenizer_open(&self->words, work, error));
    TH_TRY(read_prompt(self, given->words.items[0], error));
    TH_TRY(stored_model_open(&self->model, given->flags[FLAG_CHECKPOINT], error));
    TH_TRY(fit_model(self, error));
    int64_t *window =
        pool_keep(&work->names, memory_new((size_t)th_shape_bytes(&work->eval.inputs[0])));
    for (int64_t made = 0, token = 0; made < self->tokens && !ferror(stdout); made++) {
        TH_TRY(next_token(self, window, &token, error));
        if (token == self->words.facts.end)
            break;
        *list_add(&self->ids) = token;
        TH_TRY(print_news(self, false, error));
    }
    return print_news(self, true, error);
}

static th_status run(workspace *space, const arguments *given, th_error *error)
{
    if (given->words.count != 1)
        return th_fail(error, TH_INVALID, "usage: trainhost %s; put the prompt in quotes",
                       generate_command.usage);
    value tokens, temperature;
    TH_TRY(flag_parse(given, FLAG_TOKENS,
                      TH_OPTION("tokens", TH_OPTION_INTEGER, "", .range = "[1, 100000]"), &tokens,
                      error));
    TH_TRY(flag_parse(given, FLAG_TEMPERATURE,
                      TH_OPTION("temperature", TH_OPTION_REAL, "", .range = "[0, 1e6]"),
                      &temperature, error));
    writer self = {.tokens = tokens.integer ? tokens.integer : USUAL_TOKENS,
                   .temperature = temperature.number.amount};
    th_status status = generate(&self, space, given, error);
    free(self.ids.items);
    job_tokenizer_close(&self.words);
    stored_model_close(&self.model);
    return status;
}

const command generate_command = {
    .name = "generate",
    .usage = "generate -c run.ini PROMPT",
    .summary = "print a language model's continuation of a text",
    .flags = FLAGS_OF_SETTINGS | FLAG_BIT(FLAG_CHECKPOINT) | FLAG_BIT(FLAG_TOKENS) |
             FLAG_BIT(FLAG_TEMPERATURE),
    .needs_config = true,
    .takes_weights_alone = true,
    .most_words = SIZE_MAX,
    .run = run,
};
