/* The promises of trainhost/transform.h. It may refuse any of the inputs, but not all. */
#include "base/checksum.h"
#include "base/random.h"
#include "base/thread.h"
#include "data/pipeline.h"
#include "plugin/services.h"
#include "selftest.h"

#define KEYS 16
#define GUARD_BYTES 64
#define GUARD 0x5A
#define PPM_HEADER "P6 4 5 255\n"

static th_array inputs[] = {
    {{TH_UINT8, 3, {37, 45, 3}}, .form = TH_FORM_IMAGE},
    {{TH_FLOAT32, 3, {45, 37, 3}}, .form = TH_FORM_IMAGE},
    {{TH_UINT8, 3, {28, 28, 1}}, .form = TH_FORM_IMAGE},
    {{TH_UINT8, 3, {1, 1, 3}}, .form = TH_FORM_IMAGE},
    {{TH_FLOAT32, 1, {20}}, .form = TH_FORM_TENSOR},
    {{TH_INT64, 1, {8}}, .form = TH_FORM_TENSOR},
    {{TH_UINT8, 1, {sizeof PPM_HEADER - 1 + 4 * 5 * 3}}, .form = TH_FORM_ENCODED},
};

#define CASES ((int64_t)TH_COUNT(inputs) * KEYS)
#define REFUSED (-1)

static void *transform;
static bool created;
static int64_t digests[CASES]; /* of each input with each key, or REFUSED */

typedef struct block {
    unsigned char *memory;
    uint64_t bytes;
} block;

typedef struct application {
    th_sample sample; /* first, so that a th_sample * is an application * */
    int filling;      /* of fresh memory */
    LIST(block) blocks;
} application;

static void *allocate(th_sample *sample, uint64_t bytes)
{
    application *one = (application *)sample;
    void *memory;
    th_error ignored;
    if (bytes > GIB || memory_large(bytes + GUARD_BYTES, "a sample", &memory, &ignored) != TH_OK)
        return NULL;
    memset(memory, one->filling, bytes);
    memset((char *)memory + bytes, GUARD, GUARD_BYTES);
    *list_add(&one->blocks) = (block){memory, bytes};
    return memory;
}

static bool holds(block where, const th_array *array)
{
    uintptr_t offset = (uintptr_t)array->data - (uintptr_t)where.memory;
    return offset <= where.bytes && (uint64_t)th_shape_bytes(&array->shape) <= where.bytes - offset;
}

static th_status inspect(const application *one, const th_array *input, th_error *error)
{
    const block *blocks = one->blocks.items; /* the first is the input's copy */
    bool placed = false;
    for (size_t i = 0; i < one->blocks.count; i++) {
        placed |= holds(blocks[i], &one->sample.input);
        for (int past = 0; past < GUARD_BYTES; past++)
            if (blocks[i].memory[blocks[i].bytes + past] != GUARD)
                return th_fail(error, TH_FAILED, "it writes beyond the memory that it asked for");
    }
    if (memcmp(blocks->memory, input->data, blocks->bytes) != 0)
        return th_fail(error, TH_FAILED, "it writes into its input, which later epochs read again");
    TH_TRY(pipeline_check_array(&one->sample.input, error));
    return placed ? TH_OK
                  : th_fail(error, TH_FAILED, "its result does not lie in memory from `allocate`");
}

/* Any thread. `*digest` stands for the result. */
static th_status apply(const th_array *input, uint64_t key, int filling, int64_t *digest,
                       th_error *error)
{
    application one = {
        {.size = sizeof(th_sample), .input = *input, .random_key = key, .allocate = allocate},
        .filling = filling};
    uint64_t bytes = (uint64_t)th_shape_bytes(&input->shape);
    *digest = REFUSED;
    void *copy = allocate(&one.sample, bytes);
    if (!copy)
        return th_fail(error, TH_NO_MEMORY, "no memory for a sample");
    one.sample.input.data = memcpy(copy, input->data, bytes);
    *error->message = 0;
    th_status status = tested.plugin->transform.apply(transform, &one.sample, error);
    const th_array *result = &one.sample.input;
    if (status != TH_OK)
        status = *error->message ? TH_OK : th_fail(error, status, "it fails without a message");
    else if ((status = inspect(&one, input, error)) == TH_OK)
        *digest = checksum_crc32c(checksum_crc32c(0, &result->shape, sizeof result->shape),
                                  result->data, (uint64_t)th_shape_bytes(&result->shape));
    while (one.blocks.count)
        free(one.blocks.items[--one.blocks.count].memory);
    free(one.blocks.items);
    if (status != TH_OK)
        th_error_set(error, "given %s: %s", shape_text(&input->shape).text, error->message);
    return status;
}

static uint64_t key_of(int64_t index)
{
    return random_bits(1, (uint64_t)(index % KEYS));
}

static void it_is_created(void)
{
    const th_transform_context context = {
        .size = sizeof context, .host = &host_services, .options = &tested.options->reader};
    require_ok(tested.plugin->transform.create(&context, &transform, &check_error));
    created = true;
}

static void it_keeps_to_its_memory_and_gives_arrays(void)
{
    const char *refusal = NULL;
    bool takes_any = false;
    for (int64_t i = 0; i < CASES; i++) {
        require_ok(apply(&inputs[i / KEYS], key_of(i), 0, &digests[i], &check_error));
        takes_any |= digests[i] != REFUSED;
        if (!refusal && digests[i] == REFUSED)
            refusal = kept(text_copy(check_error.message));
    }
    require(takes_any, "it refuses every sample, the first with: %s", refusal);
}

static th_status repeat(void *filling, int64_t index, int worker, th_error *error)
{
    (void)worker;
    index %= CASES;
    int64_t digest;
    TH_TRY(apply(&inputs[index / KEYS], key_of(index), *(int *)filling, &digest, error));
    return digest == digests[index]
               ? TH_OK
               : th_fail(error, TH_FAILED, "given %s and one key, its results differ",
                         shape_text(&inputs[index / KEYS].shape).text);
}

static void its_randomness_comes_from_the_key_alone(void)
{
    require_ok(thread_run_tasks(1, CASES, repeat, &(int){0}, &check_error));
}

static void it_sets_all_of_its_result(void)
{
    require_ok(thread_run_tasks(1, CASES, repeat, &(int){0x3F}, &check_error));
}

static void threads_apply_it_at_once(void)
{
    require_ok(thread_run_tasks(THREADS, 8 * CASES, repeat, &(int){0}, &check_error));
}

static void it_is_flagged_if_it_is_random(void)
{
    for (int64_t i = 0; i < CASES && !(tested.plugin->transform.flags & TH_TRANSFORM_RANDOM); i++)
        require(digests[i] == digests[i - i % KEYS],
                "it uses its key; without TH_TRANSFORM_RANDOM, [eval] would inherit it");
}

static void it_reads_only_the_part_that_it_names(void)
{
    if (!tested.plugin->transform.part_read)
        check_skip("it names none");
    const int64_t *dims = inputs->shape.dims;
    for (int64_t key = 0; key < KEYS; key++) {
        th_region part = tested.plugin->transform.part_read(transform, key_of(key),
                                                            (th_extent){dims[0], dims[1]});
        uint8_t *pixels = kept(memory_new((size_t)th_shape_bytes(&inputs->shape)));
        for (int64_t i = 0; i < th_shape_count(&inputs->shape); i++) {
            int64_t row = i / dims[2] / dims[1] - part.top,
                    column = i / dims[2] % dims[1] - part.left;
            if (row >= 0 && row < part.size.height && column >= 0 && column < part.size.width)
                pixels[i] = ((const uint8_t *)inputs->data)[i];
        }
        const th_array partial = {inputs->shape, .form = TH_FORM_IMAGE, .data = pixels};
        int64_t digest;
        require_ok(apply(&partial, key_of(key), 0, &digest, &check_error));
        require(digest == digests[key], "pixels outside it change the result");
    }
}

static void fill(th_array *input)
{
    void *values = kept(memory_new((size_t)th_shape_bytes(&input->shape)));
    for (int64_t i = 0; i < th_shape_count(&input->shape); i++) {
        uint8_t byte = (uint8_t)random_bits(2, (uint64_t)i);
        if (input->shape.type == TH_FLOAT32)
            ((float *)values)[i] = (float)byte / 255;
        else if (input->shape.type == TH_INT64)
            ((int64_t *)values)[i] = byte % 10;
        else
            ((uint8_t *)values)[i] = byte;
    }
    if (input->form == TH_FORM_ENCODED)
        memcpy(values, PPM_HEADER, sizeof PPM_HEADER - 1);
    input->data = values;
}

th_status transform_suite(th_error *error)
{
    (void)error;
    static const check opening[] = {CHECK(it_is_created)};
    static const check first[] = {CHECK(it_keeps_to_its_memory_and_gives_arrays)};
    static const check checks[] = {
        CHECK(its_randomness_comes_from_the_key_alone), CHECK(it_sets_all_of_its_result),
        CHECK(threads_apply_it_at_once), CHECK(it_is_flagged_if_it_is_random),
        CHECK(it_reads_only_the_part_that_it_names)};
    for (size_t i = 0; i < TH_COUNT(inputs); i++)
        fill(&inputs[i]);
    if (!checks_run(opening, TH_COUNT(opening)) || !created)
        return TH_OK;
    if (checks_run(first, TH_COUNT(first)))
        checks_run(checks, TH_COUNT(checks));
    tested.plugin->transform.destroy(transform);
    return TH_OK;
}
