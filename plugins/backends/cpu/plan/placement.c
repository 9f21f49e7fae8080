/* Gives each temporary value its memory: in a thread's buffer if it can, else in the work space. */
#include "ir/placement.h"
#include "plan.h"

#include <stdlib.h>

typedef struct lifetime {
    bool is_used;
    bool is_shared; /* some step sees more of it than a thread's own samples */
    int64_t first_step, last_step, first_stage, last_stage;
    int64_t local_floats;
} lifetime;

static void note_uses(const plan *made, int32_t index, lifetime *lifetimes)
{
    const stage *group = &made->stages[index];
    for (int64_t at = group->steps.begin; at < group->steps.end; at++)
        for (int i = 0; i < MAX_STEP_OPERANDS; i++) {
            operand used = made->steps[at].operands[i];
            lifetime *life = &lifetimes[used.value];
            if (!life->is_used)
                *life = (lifetime){.is_used = true, .first_step = at, .first_stage = index};
            life->last_step = at;
            life->last_stage = index;
            const value *held = &made->values[used.value];
            life->local_floats = held->floats;
            if (operand_is_sliced(used))
                life->local_floats = step_sample_floats(&made->steps[at], held) * group->chunk;
            else if (used.use != SCRATCH)
                life->is_shared = true;
        }
}

static bool needs_memory(const plan *made, const lifetime *lifetimes, value_id id)
{
    return lifetimes[id].is_used && made->values[id].place == TH_PLACE_TEMPORARY;
}

static void place_locals(plan *made, int32_t index, const lifetime *lifetimes, allocation *blocks)
{
    int64_t count = 0;
    for (value_id id = 1; id < made->value_count; id++) {
        const lifetime *life = &lifetimes[id];
        if (!needs_memory(made, lifetimes, id) || life->is_shared || life->first_stage != index ||
            life->last_stage != index)
            continue;
        made->values[id].is_local = true;
        blocks[count++] = (allocation){life->local_floats, life->first_step, life->last_step,
                                       &made->values[id].at, 0};
    }
    made->stages[index].local_floats = allocations_place(blocks, count, LINE_FLOATS);
}

static void place_shared(plan *made, int threads, const lifetime *lifetimes, allocation *blocks)
{
    int64_t count = 0;
    for (value_id id = 1; id < made->value_count; id++) {
        value *placed = &made->values[id];
        if (needs_memory(made, lifetimes, id) && !placed->is_local)
            blocks[count++] =
                (allocation){placed->floats * larger(placed->parts, 1), lifetimes[id].first_stage,
                             lifetimes[id].last_stage, &placed->at, 0};
    }
    for (int32_t i = 0; i < made->stage_count; i++)
        blocks[count++] = (allocation){made->stages[i].local_floats * threads, i, i,
                                       &made->stages[i].local_at, 0};
    made->work_floats = allocations_place(blocks, count, LINE_FLOATS);
}

th_status plan_place(plan *made, const machine *on, th_error *error)
{
    lifetime *lifetimes = calloc(made->value_count, sizeof *lifetimes);
    allocation *blocks = calloc(made->value_count + made->stage_count, sizeof *blocks);
    bool has_memory = lifetimes && blocks;
    if (has_memory) {
        for (int32_t i = 0; i < made->stage_count; i++)
            note_uses(made, i, lifetimes);
        for (int32_t i = 0; i < made->stage_count; i++)
            place_locals(made, i, lifetimes, blocks);
        place_shared(made, on->threads, lifetimes, blocks);
    }
    free(lifetimes);
    free(blocks);
    return has_memory ? TH_OK : out_of_memory(error);
}
