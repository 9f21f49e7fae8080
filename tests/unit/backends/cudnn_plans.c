/* The real cuDNN needs no GPU to choose an engine and build its plan: a description of one is
 * enough. So it judges the cuda backend's descriptors, for every convolution among the cases, and
 * with the argument `attention` for that. Its engines also need NVRTC, and cuda_driver.c. */
#include "attender.h"
#include "convolver.h"
#include "trial.h"

#define SKIPPED 77

static const struct model {
    const char *name;
    int capability, multiprocessors, shared_kib, threads, blocks, cache_mib;
} models[] = {
    {"Tesla T4", 750, 40, 64, 1024, 16, 4},
    {"NVIDIA A100", 800, 108, 163, 2048, 32, 40},
    {"NVIDIA H100", 900, 132, 227, 2048, 32, 50},
};

static cudnnBackendDescriptor_t described[TH_COUNT(models)], chosen;

static bool describe_model(const struct model *gpu, cudnnBackendDescriptor_t *made)
{
    char *text = text_format(
        "{\"deviceName\":\"%s\",\"deviceVer\":%d,\"multiProcessorCount\":%d,"
        "\"maxSharedMemoryPerBlockOptin\":%d,\"maxThreadsPerSM\":%d,\"maxCtasPerSM\":%d,"
        "\"l2CacheSize\":%d,\"maxSharedMemoryPerBlock\":49152,\"reservedSharedMemoryPerBlock\":"
        "1024,"
        "\"maxGridSize\":[2147483647,65535,65535],\"maxBlockSize\":[1024,1024,64],"
        "\"maxThreadsPerBlock\":1024,\"warpSize\":32,\"regsPerBlock\":65536,"
        "\"maxRegistersPerSM\":65536,\"smClockRateKHz\":1500000,\"memClockRateKHz\":2000000,"
        "\"totalGlobalMem\":16000000000,\"supportCoopLaunch\":1,\"isTccDriver\":0,"
        "\"driverVer\":%d,\"cudaDeviceId\":0,\"pciDeviceId\":0}",
        gpu->name, gpu->capability, gpu->multiprocessors, gpu->shared_kib << 10, gpu->threads,
        gpu->blocks, gpu->cache_mib << 20, CUDART_VERSION);
    bool is_taken = !cudnnBackendCreateDescriptor(CUDNN_BACKEND_DEVICEPROP_DESCRIPTOR, made) &&
                    !cudnnBackendSetAttribute(*made, CUDNN_ATTR_DEVICEPROP_JSON_REPRESENTATION,
                                              CUDNN_TYPE_CHAR, (int64_t)strlen(text), text) &&
                    !cudnnBackendFinalize(*made);
    free(text);
    return is_taken;
}

static bool uses_tensor_cores; /* the engine that was tried last */

static void note_engine(cudnnBackendDescriptor_t configuration)
{
    cudnnBackendDescriptor_t engine;
    cudnnBackendNumericalNote_t notes[CUDNN_NUMERICAL_NOTE_TYPE_COUNT] = {0};
    int64_t count = 0;
    assert_false(cudnnBackendCreateDescriptor(CUDNN_BACKEND_ENGINE_DESCRIPTOR, &engine) ||
                 cudnnBackendGetAttribute(configuration, CUDNN_ATTR_ENGINECFG_ENGINE,
                                          CUDNN_TYPE_BACKEND_DESCRIPTOR, 1, &count, &engine) ||
                 cudnnBackendGetAttribute(engine, CUDNN_ATTR_ENGINE_NUMERICAL_NOTE,
                                          CUDNN_TYPE_NUMERICAL_NOTE, TH_COUNT(notes), &count,
                                          notes) ||
                 cudnnBackendDestroyDescriptor(engine));
    uses_tensor_cores = false;
    for (int64_t i = 0; i < count; i++)
        uses_tensor_cores |= notes[i] == CUDNN_NUMERICAL_NOTE_TENSOR_CORE;
}

/* The build gives dnn.c this in place of cuDNN's function: the description replaces the
 * handle.
 */
__typeof__(cudnnBackendSetAttribute) set_attribute_without_gpu;
cudnnStatus_t set_attribute_without_gpu(cudnnBackendDescriptor_t filled,
                                        cudnnBackendAttributeName_t name,
                                        cudnnBackendAttributeType_t type, int64_t count,
                                        const void *elements)
{
    cudnnStatus_t result = CUDNN_STATUS_SUCCESS;
    if (name == CUDNN_ATTR_EXECUTION_PLAN_ENGINE_CONFIG)
        note_engine(*(const cudnnBackendDescriptor_t *)elements);

    if (name == CUDNN_ATTR_ENGINEHEUR_MODE || name == CUDNN_ATTR_EXECUTION_PLAN_ENGINE_CONFIG)
        result = cudnnBackendSetAttribute(filled,
                                          name == CUDNN_ATTR_ENGINEHEUR_MODE
                                              ? CUDNN_ATTR_ENGINEHEUR_DEVICEPROP
                                              : CUDNN_ATTR_EXECUTION_PLAN_DEVICEPROP,
                                          CUDNN_TYPE_BACKEND_DESCRIPTOR, 1, &chosen);
    return result || type == CUDNN_TYPE_HANDLE
               ? result
               : cudnnBackendSetAttribute(filled, name, type, count, elements);
}

static void plan_everywhere(const window *sizes, bool wants_tensor_cores)
{
    for (size_t i = 0; i < TH_COUNT(models); i++) {
        chosen = described[i];
        uint32_t last = models[i].capability < 800 ? TH_PRECISION_FP32 : TH_PRECISION_TF32;
        for (uint32_t precision = TH_PRECISION_FP32; precision <= last; precision++) {
            device gpu = {.precision = precision, .is_deterministic = true};
            for (int result = 0; result < CONVOLUTION_OPERANDS; result++) {
                const dnn_graph *found;
                th_error error;
                if (convolver_find(&gpu, sizes, result, &found, &error) != TH_OK)
                    fail_msg("%s, precision %u, result %d: %s", models[i].name, precision, result,
                             error.message);
                /* For a few gradients in TF32, cuDNN itself ranks other engines first. */
                bool is_free = precision == TH_PRECISION_TF32 && result != COMPUTES_Y;
                if (wants_tensor_cores && !is_free &&
                    uses_tensor_cores != (precision != TH_PRECISION_FP32))
                    fail_msg("%s, precision %u, result %d: the wrong cores", models[i].name,
                             precision, result);
            }
            dnn_graphs_free(gpu.dnn_graphs);
        }
    }
}

static void test_plans(void **state)
{
    trial *tried = trial_new(*state, TH_PROGRAM_EVALUATE, 0, 1);
    const th_program *program = &tried->built->program;
    assert_int_equal(program->nodes[0].operation, TH_OP_CONV2D);
    const window sizes = window_of(program, &program->nodes[0]);
    plan_everywhere(&sizes, false);
    trial_free(tried);
}

static void test_a_resnets_convolutions_get_tensor_cores(void **state)
{
    (void)state;
    static const struct {
        int64_t inputs, outputs;
        window_axis along;
    } layers[] = {{3, 64, {224, 112, 7, 2, 3}},  {64, 64, {56, 56, 3, 1, 1}},
                  {64, 256, {56, 56, 1, 1, 0}},  {128, 128, {56, 28, 3, 2, 1}},
                  {256, 512, {56, 28, 1, 2, 0}}, {512, 512, {7, 7, 3, 1, 1}}};
    for (size_t i = 0; i < TH_COUNT(layers); i++)
        plan_everywhere(&(window){256, layers[i].inputs, layers[i].outputs, layers[i].along,
                                  layers[i].along, 1},
                        true);
}

/* The deterministic engine keeps the gradient of the scores, in bf16, for a second kernel. */
static void plan_attention(size_t model, attention_sizes sizes)
{
    chosen = described[model];
    device gpu = {.capability = models[model].capability / 10,
                  .precision = TH_PRECISION_BF16,
                  .is_deterministic = true};
    const dnn_graph *found;
    th_error error;
    for (int is_backward = 0; is_backward < 2; is_backward++)
        if (attender_find(&gpu, &sizes, is_backward, &found, &error) != TH_OK)
            fail_msg("%s, backward %d: %s", models[model].name, is_backward, error.message);
    assert_true(2 * dnn_workspace_floats(found) >=
                sizes.batch * sizes.heads * sizes.queries * sizes.keys);
    dnn_graphs_free(gpu.dnn_graphs);
}

static void test_attention_is_fused_and_deterministic(void **state)
{
    (void)state;
    const int64_t tokens = cudnnGetVersion() < 91501 ? 256 : 197;
    const attention_sizes gpt2 = {16, 12, 12, 1024, 1024, 64, 64, true, .scale = 0.125F},
                          llama = {2, 9, 3, 256, 256, 64, 64, true, .scale = 0.125F},
                          vit = {16, 3, 3, tokens, tokens, 64, 64, false, .scale = 0.125F};
    for (size_t i = 0; i < TH_COUNT(models); i++)
        if (models[i].capability >= 800) {
            plan_attention(i, gpt2);
            plan_attention(i, llama);
            plan_attention(i, vit);
        }
}

static bool is_convolution(const test_case *each)
{
    return text_after(each->name, "conv:") || each->groups > 1;
}

int main(int count, char **arguments)
{
    for (size_t i = 0; i < TH_COUNT(models); i++)
        if (!describe_model(&models[i], &described[i])) {
            puts("this version of cuDNN describes a GPU with other keys");
            return SKIPPED;
        }
    const struct CMUnitTest attention[] = {
        cmocka_unit_test(test_attention_is_fused_and_deterministic)};
    if (count > 1 && text_equal(arguments[1], "attention"))
        return cmocka_run_group_tests(attention, NULL, NULL);
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_a_resnets_convolutions_get_tensor_cores)};
    int failed = cases_run("cuDNN's plans", test_plans, is_convolution);
    return failed + cmocka_run_group_tests(tests, NULL, NULL) != 0;
}
