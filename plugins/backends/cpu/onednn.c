#include "machine.h"
#include "parallel.h"

#include <dnnl.h>
#include <dnnl_debug.h>
#include <stdlib.h>

/* Returns from the calling function when a call of oneDNN fails. */
#define DNNL_TRY(call)                                                                             \
    do {                                                                                           \
        dnnl_status_t tried = (call);                                                              \
        if (tried != dnnl_success)                                                                 \
            return tried;                                                                          \
    } while (0)

enum role {
    X,
    PACKED,
    Y,
    PLAIN,
    SCRATCH,
    REORDER_SCRATCH,
    ROLE_COUNT
};

/* A handle in 3.x, a struct in 2.x. LAYOUT gives what the calls of either take. */
typedef dnnl_memory_desc_t layout;

#if DNNL_VERSION_MAJOR >= 3
#define LAYOUT(described) (described)
#define layout_describe dnnl_memory_desc_create_with_tag
#define layout_release dnnl_memory_desc_destroy
#else
#define LAYOUT(described) (&(described))
#define layout_describe dnnl_memory_desc_init_by_tag
#define layout_release(described) ((void)0)
#endif

struct onednn {
    int threads;
    dnnl_engine_t engine;
    dnnl_primitive_attr_t attributes;
    onednn_convolution *convolutions;
    dnnl_stream_t streams[]; /* by thread */
};

struct onednn_convolution {
    onednn_convolution *next;
    const onednn *library;
    window window;
    pass pass;
    dnnl_status_t status;      /* of its creation */
    layout layouts[PLAIN + 1]; /* as asked for: PACKED is left to oneDNN */
    dnnl_primitive_desc_t forward, backward, reordering;
    dnnl_primitive_t primitive, reorder;
    int64_t floats[ROLE_COUNT];
    dnnl_memory_t memories[][ROLE_COUNT]; /* by thread */
};

#if DNNL_VERSION_MAJOR >= 3
static dnnl_status_t describe_passes(onednn_convolution *c, const dnnl_dims_t strides,
                                     const dnnl_dims_t padding)
{
    dnnl_engine_t engine = c->library->engine;
    const_dnnl_primitive_attr_t attributes = c->library->attributes;
    const layout x = c->layouts[X], weight = c->layouts[PACKED], y = c->layouts[Y];
    DNNL_TRY(dnnl_convolution_forward_primitive_desc_create(
        &c->forward, engine, dnnl_forward_training, dnnl_convolution_direct, x, weight, NULL, y,
        strides, NULL, padding, padding, attributes));
    if (c->pass == PASS_FORWARD)
        return dnnl_success;
    if (c->pass == PASS_BACKWARD_DATA)
        return dnnl_convolution_backward_data_primitive_desc_create(
            &c->backward, engine, dnnl_convolution_direct, x, weight, y, strides, NULL, padding,
            padding, c->forward, attributes);
    return dnnl_convolution_backward_weights_primitive_desc_create(
        &c->backward, engine, dnnl_convolution_direct, x, weight, NULL, y, strides, NULL, padding,
        padding, c->forward, attributes);
}
#else
static dnnl_status_t describe_passes(onednn_convolution *c, const dnnl_dims_t strides,
                                     const dnnl_dims_t padding)
{
    dnnl_engine_t engine = c->library->engine;
    const_dnnl_primitive_attr_t attributes = c->library->attributes;
    const layout *x = &c->layouts[X], *weight = &c->layouts[PACKED], *y = &c->layouts[Y];
    dnnl_convolution_desc_t operation;
    DNNL_TRY(dnnl_convolution_forward_desc_init(&operation, dnnl_forward_training,
                                                dnnl_convolution_direct, x, weight, NULL, y,
                                                strides, padding, padding));
    DNNL_TRY(dnnl_primitive_desc_create(&c->forward, &operation, attributes, engine, NULL));
    if (c->pass == PASS_FORWARD)
        return dnnl_success;
    if (c->pass == PASS_BACKWARD_DATA)
        DNNL_TRY(dnnl_convolution_backward_data_desc_init(&operation, dnnl_convolution_direct, x,
                                                          weight, y, strides, padding, padding));
    else
        DNNL_TRY(dnnl_convolution_backward_weights_desc_init(
            &operation, dnnl_convolution_direct, x, weight, NULL, y, strides, padding, padding));
    return dnnl_primitive_desc_create(&c->backward, &operation, attributes, engine, c->forward);
}
#endif

static th_status status_of(dnnl_status_t status, const char *action, th_error *error)
{
    if (status == dnnl_success)
        return TH_OK;
    return th_fail(error, status == dnnl_out_of_memory ? TH_NO_MEMORY : TH_FAILED,
                   "oneDNN cannot %s: %s", action, dnnl_status2str(status));
}

static dnnl_status_t library_start(onednn *library)
{
    DNNL_TRY(dnnl_engine_create(&library->engine, dnnl_cpu, 0));
    DNNL_TRY(dnnl_primitive_attr_create(&library->attributes));
    DNNL_TRY(
        dnnl_primitive_attr_set_scratchpad_mode(library->attributes, dnnl_scratchpad_mode_user));
    for (int thread = 0; thread < library->threads; thread++)
        DNNL_TRY(dnnl_stream_create(&library->streams[thread], library->engine,
                                    dnnl_stream_default_flags));
    return dnnl_success;
}

th_status onednn_open(instruction_set cap, int threads, onednn **library, th_error *error)
{
    static const dnnl_cpu_isa_t caps[] = {[INSTRUCTION_SET_BASELINE] = dnnl_cpu_isa_sse41,
                                          [INSTRUCTION_SET_AVX2] = dnnl_cpu_isa_avx2,
                                          [INSTRUCTION_SET_AVX512] = dnnl_cpu_isa_avx512_core};
    /* A cap that comes too late is refused, and onednn_describe shows what holds instead. */
    if (cap != INSTRUCTION_SET_AUTO)
        dnnl_set_max_cpu_isa(caps[cap]);
    *library = calloc(1, sizeof **library + threads * sizeof(dnnl_stream_t));
    if (!*library)
        return out_of_memory(error);
    (*library)->threads = threads;
    return status_of(library_start(*library), "start", error);
}

static void convolution_destroy(onednn_convolution *c)
{
    for (int thread = 0; thread < c->library->threads; thread++)
        for (int role = 0; role < ROLE_COUNT; role++)
            dnnl_memory_destroy(c->memories[thread][role]);
    dnnl_primitive_destroy(c->primitive);
    dnnl_primitive_destroy(c->reorder);
    dnnl_primitive_desc_destroy(c->forward);
    dnnl_primitive_desc_destroy(c->backward);
    dnnl_primitive_desc_destroy(c->reordering);
    for (int role = 0; role <= PLAIN; role++)
        layout_release(c->layouts[role]);
    free(c);
}

void onednn_close(onednn *library)
{
    if (!library)
        return;
    while (library->convolutions) {
        onednn_convolution *next = library->convolutions->next;
        convolution_destroy(library->convolutions);
        library->convolutions = next;
    }
    for (int thread = 0; thread < library->threads; thread++)
        dnnl_stream_destroy(library->streams[thread]);
    dnnl_primitive_attr_destroy(library->attributes);
    dnnl_engine_destroy(library->engine);
    free(library);
}

void onednn_describe(char *text, size_t size)
{
    const dnnl_version_t *version = dnnl_version();
    snprintf(text, size, "oneDNN %d.%d.%d on %s", version->major, version->minor, version->patch,
             dnnl_cpu_isa2str(dnnl_get_effective_cpu_isa()));
}

static dnnl_status_t describe(onednn_convolution *c)
{
    const window *w = &c->window;
    const dnnl_dims_t x = {1, w->input_channels, w->rows.input, w->columns.input};
    const dnnl_dims_t y = {1, w->output_channels, w->rows.output, w->columns.output};
    const dnnl_dims_t weight = {w->output_channels, w->input_channels, w->rows.kernel,
                                w->columns.kernel};
    DNNL_TRY(layout_describe(&c->layouts[X], 4, x, dnnl_f32, dnnl_nhwc));
    DNNL_TRY(layout_describe(&c->layouts[Y], 4, y, dnnl_f32, dnnl_nhwc));
    DNNL_TRY(layout_describe(&c->layouts[PACKED], 4, weight, dnnl_f32, dnnl_format_tag_any));
    DNNL_TRY(layout_describe(&c->layouts[PLAIN], 4, weight, dnnl_f32, dnnl_oihw));
    return describe_passes(c, (dnnl_dims_t){w->rows.stride, w->columns.stride},
                           (dnnl_dims_t){w->rows.padding, w->columns.padding});
}

static dnnl_status_t create_memories(onednn_convolution *c, enum role role, const void *described)
{
    c->floats[role] = divide_up((int64_t)dnnl_memory_desc_get_size(described), sizeof(float));
    for (int thread = 0; thread < c->library->threads; thread++)
        DNNL_TRY(dnnl_memory_create(&c->memories[thread][role], described, c->library->engine,
                                    DNNL_MEMORY_NONE));
    return dnnl_success;
}

static dnnl_status_t create_primitives(onednn_convolution *c)
{
    DNNL_TRY(describe(c));
    const onednn *library = c->library;
    const_dnnl_primitive_desc_t chosen = c->backward ? c->backward : c->forward;
    bool unpacks = c->pass == PASS_BACKWARD_WEIGHTS;
    const void *plain = LAYOUT(c->layouts[PLAIN]);
    const void *packed = dnnl_primitive_desc_query_md(
        chosen, unpacks ? dnnl_query_diff_weights_md : dnnl_query_weights_md, 0);
    DNNL_TRY(dnnl_reorder_primitive_desc_create(&c->reordering, unpacks ? packed : plain,
                                                library->engine, unpacks ? plain : packed,
                                                library->engine, library->attributes));
    DNNL_TRY(dnnl_primitive_create(&c->primitive, chosen));
    DNNL_TRY(dnnl_primitive_create(&c->reorder, c->reordering));

    const void *layouts[ROLE_COUNT] = {
        [X] = LAYOUT(c->layouts[X]),
        [PACKED] = packed,
        [Y] = LAYOUT(c->layouts[Y]),
        [PLAIN] = plain,
        [SCRATCH] = dnnl_primitive_desc_query_md(chosen, dnnl_query_scratchpad_md, 0),
        [REORDER_SCRATCH] =
            dnnl_primitive_desc_query_md(c->reordering, dnnl_query_scratchpad_md, 0)};
    for (int role = 0; role < ROLE_COUNT; role++)
        DNNL_TRY(create_memories(c, role, layouts[role]));
    return dnnl_success;
}

/* A primitive keeps the number of threads that it saw when it was made. */
static void create_on_one_thread(void *context, int64_t task, int thread)
{
    (void)task, (void)thread;
    onednn_convolution *c = context;
    c->status = create_primitives(c);
}

th_status onednn_convolution_create(onednn *library, const window *w, pass which,
                                    onednn_convolution **result, th_error *error)
{
    onednn_convolution *c = calloc(1, sizeof *c + library->threads * sizeof c->memories[0]);
    if (!c)
        return out_of_memory(error);
    c->next = library->convolutions;
    c->library = library;
    c->window = *w;
    c->pass = which;
    *result = library->convolutions = c;
    parallel_for(NULL, 1, create_on_one_thread, c);
    return status_of(c->status, "prepare a convolution", error);
}

int64_t onednn_convolution_packed_floats(const onednn_convolution *convolution)
{
    return convolution->floats[PACKED];
}

int64_t onednn_convolution_scratch_floats(const onednn_convolution *convolution)
{
    return larger(convolution->floats[SCRATCH], convolution->floats[REORDER_SCRATCH]);
}

typedef struct argument {
    int name;
    enum role role;
    float *values;
} argument;

static bool execute(const onednn_convolution *c, const_dnnl_primitive_t primitive, int thread,
                    const argument *given, int count)
{
    dnnl_exec_arg_t arguments[ROLE_COUNT];
    for (int i = 0; i < count; i++) {
        arguments[i] = (dnnl_exec_arg_t){given[i].name, c->memories[thread][given[i].role]};
        if (dnnl_memory_set_data_handle(arguments[i].memory, given[i].values) != dnnl_success)
            return false;
    }
    dnnl_stream_t stream = c->library->streams[thread];
    return dnnl_primitive_execute(primitive, stream, count, arguments) == dnnl_success &&
           dnnl_stream_wait(stream) == dnnl_success;
}

bool onednn_convolution_reorder(const onednn_convolution *convolution, int thread, float *plain,
                                float *packed, float *scratch)
{
    bool unpacks = convolution->pass == PASS_BACKWARD_WEIGHTS;
    const argument given[] = {{unpacks ? DNNL_ARG_TO : DNNL_ARG_FROM, PLAIN, plain},
                              {unpacks ? DNNL_ARG_FROM : DNNL_ARG_TO, PACKED, packed},
                              {DNNL_ARG_SCRATCHPAD, REORDER_SCRATCH, scratch}};
    return execute(convolution, convolution->reorder, thread, given, TH_COUNT(given));
}

bool onednn_convolution_run(const onednn_convolution *convolution, int thread, float *x,
                            float *packed, float *y, float *scratch)
{
    pass which = convolution->pass;
    const argument given[] = {
        {which == PASS_BACKWARD_DATA ? DNNL_ARG_DIFF_SRC : DNNL_ARG_SRC, X, x},
        {which == PASS_BACKWARD_WEIGHTS ? DNNL_ARG_DIFF_WEIGHTS : DNNL_ARG_WEIGHTS, PACKED, packed},
        {which == PASS_FORWARD ? DNNL_ARG_DST : DNNL_ARG_DIFF_DST, Y, y},
        {DNNL_ARG_SCRATCHPAD, SCRATCH, scratch}};
    return execute(convolution, convolution->primitive, thread, given, TH_COUNT(given));
}
