/* Interprets a region. A thread takes REGION_WIDTH positions through each instruction, so that
 * decoding it costs little, and what passes between instructions stays on chip. */
#include "arithmetic.cuh"

extern __shared__ float4 dynamic_shared[]; /* the registers: [register, thread] */

typedef pack<REGION_WIDTH> lanes;

DEVICE lanes register_read(uint32_t index)
{
    return unpacked(dynamic_shared[index * REGION_THREADS + threadIdx.x]);
}

DEVICE void register_write(uint32_t index, const lanes &values)
{
    dynamic_shared[index * REGION_THREADS + threadIdx.x] = four_of(values, 0);
}

struct coordinates {
    uint32_t along[TH_MAX_RANK];
};

DEVICE coordinates coordinates_of(const region_pass &op, uint32_t position)
{
    coordinates at = {};
    _Pragma("unroll") for (int axis = TH_MAX_RANK - 1; axis > 0; axis--)
    {
        if (axis < (int)op.rank) {
            at.along[axis] = position % op.dims[axis];
            position /= op.dims[axis];
        }
    }
    at.along[0] = position;
    return at;
}

DEVICE float load_at(const view &from, const strided_load &how, const coordinates &at)
{
    uint32_t element = how.offset, padded = 0;
    EACH_LANE (axis, TH_MAX_RANK) {
        element += at.along[axis] * how.strides[axis];
        padded += at.along[axis] * how.is_padded[axis];
    }
    if (padded < how.begin || padded >= how.end)
        return how.padding;
    return how.is_integer ? (float)item<int64_t>(from, element) : get(from, element);
}

/* Fills the registers for the positions `first`, `first + apart` and so on. From `end` on they
 * repeat the first. */
DEVICE void evaluate(const region_pass &op, uint32_t first, uint32_t apart, uint32_t end)
{
    coordinates at[REGION_WIDTH];
    EACH_LANE (j, REGION_WIDTH)
        at[j] = coordinates_of(op, first + j * apart < end ? first + j * apart : first);
    for (uint32_t i = 0; i < op.load_count; i++) {
        lanes loaded;
        EACH_LANE (j, REGION_WIDTH)
            loaded[j] = load_at(op.from[i], op.loads[i], at[j]);
        register_write(op.loads[i].result, loaded);
    }
    for (uint32_t i = 0; i < op.instruction_count; i++) {
        const register_instruction &now = op.instructions[i];
        auto operand = [&](int index) { return register_read(now.operands[index]); };
        register_write(now.result, now.operation == TH_OP_CONSTANT
                                       ? filled<REGION_WIDTH>(now.value)
                                       : any_arithmetic(now.operation, operand(0), operand(1),
                                                        [&] { return operand(2); }));
    }
}

static __global__ void __launch_bounds__(REGION_THREADS)
    storing_kernel(const __grid_constant__ region_pass op)
{
    take_turn();
    const uint32_t first = blockIdx.x * REGION_THREADS * REGION_WIDTH + threadIdx.x;
    if (first >= op.results)
        return;
    evaluate(op, first, REGION_THREADS, op.results);
    for (uint32_t i = 0; i < op.store_count; i++) {
        const lanes values = register_read(op.stored[i]);
        EACH_LANE (j, REGION_WIDTH)
            if (first + j * REGION_THREADS < op.results)
                item<float>(op.to[i], first + j * REGION_THREADS) = values[j];
    }
}

DEVICE float combined(const region_pass &op, float a, float b)
{
    return op.reduction == TH_OP_REDUCE_MAX ? maximum(a, b) : a + b;
}

/* Of the terms of `result` that this block's split has, the share of one member of a team. */
DEVICE float reduce_terms(const region_pass &op, uint32_t result, uint32_t member)
{
    const uint32_t start = result * op.terms, before = blockIdx.y * op.split_terms;
    const uint32_t end = op.terms - before < op.split_terms ? op.terms : before + op.split_terms;
    lanes so_far = filled<REGION_WIDTH>(op.reduction == TH_OP_REDUCE_MAX ? -INFINITY : 0);
    for (uint32_t term = before + member; term < end; term += op.team * REGION_WIDTH) {
        evaluate(op, start + term, op.team, start + end);
        const lanes values = register_read(op.stored[0]);
        EACH_LANE (j, REGION_WIDTH)
            if (term + j * op.team < end)
                so_far[j] = combined(op, so_far[j], values[j]);
    }
    return combined(op, combined(op, so_far[0], so_far[1]), combined(op, so_far[2], so_far[3]));
}

static __global__ void __launch_bounds__(REGION_THREADS)
    reducing_kernel(const __grid_constant__ region_pass op)
{
    take_turn();
    __shared__ float shares[REGION_THREADS];
    const uint32_t teams = REGION_THREADS / op.team, apart = op.has_adjacent_terms ? 1 : teams;
    const uint32_t member = threadIdx.x / apart % op.team;
    const uint32_t result =
        blockIdx.x * teams + (op.has_adjacent_terms ? threadIdx.x / op.team : threadIdx.x % teams);
    float &own = shares[threadIdx.x];
    own = result < op.results ? reduce_terms(op, result, member) : 0;
    for (uint32_t half = op.team / 2; half > 0; half /= 2) {
        __syncthreads();
        if (member < half)
            own = combined(op, own, shares[threadIdx.x + half * apart]);
    }
    if (member == 0 && result < op.results)
        item<float>(op.to[0], blockIdx.y * op.results + result) = own;
}

static th_status region_pass_launch(const void *arguments, const pass *now, th_error *error)
{
    const region_pass &op = *static_cast<const region_pass *>(arguments);
    const size_t shared_bytes = op.registers * REGION_THREADS * sizeof(lanes);
    if (!op.reduction)
        return launch(storing_kernel, blocks_for(op.results, REGION_THREADS * REGION_WIDTH),
                      REGION_THREADS, op, now, error, shared_bytes);
    const dim3 grid(blocks_for(op.results, REGION_THREADS / op.team),
                    blocks_for(op.terms, op.split_terms));
    return launch(reducing_kernel, grid, REGION_THREADS, op, now, error, shared_bytes);
}

METHOD(region_pass, region_pass, to[REGION_MOST_STORES - 1], region_pass_launch);
