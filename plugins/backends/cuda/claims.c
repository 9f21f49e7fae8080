#include "claims.h"

#include "attender.h"

#include <string.h>

/* cuDNN compiles a kernel to answer, so it is asked for one batch size only, and once. */
#define ASKED_BATCH 2
#define MOST_BATCH 65535 /* the blocks along a grid's second or third axis */
#define KEPT_ANSWERS 32

typedef struct answer {
    attention_sizes sizes;
    bool trains, is_fused;
} answer;

static th_backend_context asking; /* without options, attention is not claimed */
static answer answers[KEPT_ANSWERS];
static size_t answer_count;

void claims_prepare(const th_backend_context *context)
{
    asking =
        th_option_integer(context->options, "fused_attention") ? *context : (th_backend_context){0};
    answer_count = 0;
}

static th_status find_engines(device *gpu, const answer *open, th_error *error)
{
    const dnn_graph *found;
    if (open->trains)
        TH_TRY(attender_find(gpu, &open->sizes, true, &found, error));
    return attender_find(gpu, &open->sizes, false, &found, error);
}

/* What keeps the GPU from opening, `create` will report. */
static bool ask(const answer *open)
{
    static bool has_explained;
    th_backend_context context = asking;
    context.precision = TH_PRECISION_BF16;
    device gpu = {0};
    th_error error;
    const bool has_bf16 =
        device_open(&gpu, &context, &error) == TH_OK && gpu.precision == TH_PRECISION_BF16;
    const bool is_fused = has_bf16 && find_engines(&gpu, open, &error) == TH_OK;
    device_close(&gpu);
    if (has_bf16 && !is_fused && !has_explained) {
        th_error_set(&error, "attention is not fused: %s", error.message);
        asking.host->say(TH_LEVEL_INFO, error.message);
        has_explained = true;
    }
    return is_fused;
}

static bool is_same_question(const answer *a, const answer *b)
{
    return !memcmp(&a->sizes, &b->sizes, offsetof(attention_sizes, is_causal)) &&
           a->sizes.is_causal == b->sizes.is_causal && a->trains == b->trains;
}

static bool has_engines(attention_sizes sizes, bool trains)
{
    answer open = {.sizes = sizes, .trains = trains};
    open.sizes.batch = ASKED_BATCH;
    for (size_t i = 0; i < answer_count && i < KEPT_ANSWERS; i++)
        if (is_same_question(&answers[i], &open))
            return answers[i].is_fused;
    open.is_fused = ask(&open);
    answers[answer_count++ % KEPT_ANSWERS] = open;
    return open.is_fused;
}

/* cuDNN's dropout draws other numbers than ours, and it does not say what a query gets whose keys
 * are all masked. */
bool claims_node(const th_program *program, const th_node *node, uint32_t precision)
{
    if (node->operation != TH_OP_ATTEND)
        return claims_layers(program, node, precision);
    const attention_sizes sizes = attention_sizes_of(program, node);
    return asking.options && precision == TH_PRECISION_BF16 && sizes.mask == TH_NO_TENSOR &&
           th_node_attribute(node, TH_ATTRIBUTE_PROBABILITY) == 0 && sizes.batch <= MOST_BATCH &&
           attention_may_be_claimed(program, node) &&
           has_engines(sizes, program->kind == TH_PROGRAM_TRAIN);
}
