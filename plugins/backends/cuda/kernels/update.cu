/* Interprets an optimizer's graph, for all parameters in one launch. An instruction works on WIDE
 * elements, so that decoding it costs little, and what passes between instructions stays on chip.
 */
#include "arithmetic.cuh"

extern __shared__ float4 dynamic_shared[]; /* the registers: [register, half, thread] */

typedef pack<WIDE> lanes;

DEVICE float4 &register_half(uint32_t index, uint32_t half)
{
    return dynamic_shared[(2 * index + half) * blockDim.x + threadIdx.x];
}

DEVICE uint32_t kind_of(const instruction &now, int operand)
{
    return now.kinds >> 8 * operand & 0xFF;
}

DEVICE view memory_of(const update_phase &op, uint32_t kind)
{
    void *data = kind == OPERAND_STATE      ? op.state.data
                 : kind == OPERAND_GRADIENT ? op.gradients.data
                                            : op.slots.data;
    return {data, 0, ELEMENT_FP32};
}

/* A tensor's last pack reaches into the padding after it. */
DEVICE lanes fetch(const update_phase &op, const instruction &now, int operand, uint32_t element,
                   const lanes &previous)
{
    const uint32_t kind = kind_of(now, operand), at = now.at[operand];
    if (kind <= OPERAND_PREVIOUS)
        return previous;
    if (kind == OPERAND_REGISTER)
        return joined(register_half(at, 0), register_half(at, 1));
    if (kind == OPERAND_CONSTANT || kind == OPERAND_SCALAR)
        return filled<WIDE>(kind == OPERAND_SCALAR ? op.scalars[at] : __uint_as_float(at));
    if (kind == OPERAND_SLOT_VALUE)
        return filled<WIDE>(item<float>(op.slots, (size_t)at * WIDE));
    if (kind == OPERAND_GRADIENT_VALUE)
        return filled<WIDE>(item<float>(op.gradients, at));
    return load<WIDE>(memory_of(op, kind), (size_t)at * WIDE + element);
}

/* `left` elements remain from `element` on. */
DEVICE void deliver(const update_phase &op, const instruction &now, uint32_t element, uint32_t left,
                    const lanes &result)
{
    const uint32_t kind = kind_of(now, RESULT), at = now.at[RESULT];
    if (kind == OPERAND_REGISTER) {
        register_half(at, 0) = four_of(result, 0);
        register_half(at, 1) = four_of(result, 4);
    } else if (kind != OPERAND_NONE && left >= WIDE) {
        store(memory_of(op, kind), (size_t)at * WIDE + element, result);
    } else if (kind != OPERAND_NONE) {
        EACH_LANE (j, WIDE)
            if ((uint32_t)j < left)
                item<float>(memory_of(op, kind), (size_t)at * WIDE + element + j) = result[j];
    }
}

/* A copy, and the terms of a sum, are the first operand. */
DEVICE lanes compute(const update_phase &op, const instruction &now, uint32_t element,
                     const lanes &previous)
{
    auto operand = [&](int index) { return fetch(op, now, index, element, previous); };
    return arithmetic(now.operation, operand(0), operand(1), [&] { return operand(2); });
}

DEVICE instruction last_of(const update_phase &op, const update_task &task)
{
    return item<instruction>(op.instructions, task.first_instruction + task.instructions - 1);
}

static __global__ void tasks_kernel(const __grid_constant__ update_phase op)
{
    take_turn();
    const uint32_t number = op.first_block + blockIdx.x;
    const update_task task = item<update_task>(op.tasks, item<uint32_t>(op.block_tasks, number));
    const uint32_t block = number - task.first_block;
    float sum = 0;
    _Pragma("unroll 1") for (uint32_t round = 0; round < UPDATE_ROUNDS; round++)
    {
        uint32_t element = ((block * UPDATE_ROUNDS + round) * blockDim.x + threadIdx.x) * WIDE;
        if (element >= task.elements)
            break;
        const uint32_t left = task.elements - element;
        lanes result = filled<WIDE>(0);
        for (uint32_t i = 0; i < task.instructions; i++) {
            const instruction now = item<instruction>(op.instructions, task.first_instruction + i);
            result = compute(op, now, element, result);
            if (now.operation != TH_OP_SUM)
                deliver(op, now, element, left, result);
        }
        EACH_LANE (j, WIDE)
            sum += (uint32_t)j < left ? result[j] : 0;
    }
    if (op.has_sums && last_of(op, task).operation == TH_OP_SUM) {
        sum = team_sum(sum);
        if (threadIdx.x == 0)
            item<float>(op.slots, task.parts_at + block) = sum;
    }
}

static __global__ void sums_kernel(update_phase op)
{
    take_turn();
    const update_task task = item<update_task>(op.tasks, op.first_task + blockIdx.x);
    const instruction last = last_of(op, task);
    if (last.operation != TH_OP_SUM)
        return;
    float sum = 0;
    for (uint32_t block = threadIdx.x; block < task.blocks; block += blockDim.x)
        sum += item<float>(op.slots, task.parts_at + block);
    sum = team_sum(sum);
    if (threadIdx.x == 0)
        item<float>(op.slots, (size_t)last.at[RESULT] * WIDE) = sum;
}

th_status kernels_can_start_early(bool *can, th_error *error)
{
    cudaFuncAttributes compiled;
    CUDA_TRY(cudaFuncGetAttributes, &compiled, (const void *)sums_kernel);
    *can = compiled.ptxVersion >= 90;
    return TH_OK;
}

static th_status update_phase_launch(const void *arguments, const pass *now, th_error *error)
{
    update_phase op = *static_cast<const update_phase *>(arguments);
    for (uint32_t i = 0; i < op.scalar_count; i++)
        op.scalars[i] = (float)now->run->scalars[i];
    TH_TRY(launch(tasks_kernel, op.blocks, op.threads, op, now, error,
                  op.registers * op.threads * sizeof(lanes)));
    return op.has_sums ? launch(sums_kernel, op.task_count, THREADS, op, now, error) : TH_OK;
}

METHOD(update_phase, update_phase, block_tasks, update_phase_launch);
