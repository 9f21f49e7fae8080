/* Runs a plan's stages. */
#include "../parallel.h"
#include "plan.h"

#include <internal/clock.h>
#include <stdlib.h>
#include <string.h>

typedef struct execution {
    const plan *plan;
    const machine *machine;
    const th_run *run;
    const stage *stage;
    atomic_bool failed;
    double *seconds; /* [threads, the plan's steps] in a timed run; else NULL */
} execution;

double *frame_sums(const frame *at, int index)
{
    if (at->is_first)
        memset(at->operands[index], 0, frame_value(at, index)->floats * sizeof(float));
    return (double *)at->operands[index];
}

const double *frame_totals(const frame *at, int index)
{
    const value *sums = frame_value(at, index);
    const int64_t count = sums->floats / 2;
    double *totals = (double *)at->operands[index];
    for (int64_t part = 1; part < sums->parts; part++)
        for (int64_t i = 0; i < count; i++)
            totals[i] += totals[part * count + i];
    return totals;
}

static float *address(const execution *running, const frame *at, operand used)
{
    value *held = &running->plan->values[used.value];
    const stage *group = running->stage;
    if (held->is_local)
        return running->machine->work + group->local_at + at->thread * group->local_floats +
               held->at;
    if (held->place == TH_PLACE_SCALAR)
        return &held->scalar;
    float *start = held->constant
                       ? (float *)held->constant
                       : machine_address(running->machine, running->run, held->place, held->at);
    if (operand_is_sliced(used))
        return start + step_sample_floats(at->step, held) * at->samples.begin;
    return used.use == WRITE_PART ? start + held->floats * at->task : start;
}

static void run_steps(const execution *running, span steps, frame *at)
{
    for (int64_t index = steps.begin; index < steps.end; index++) {
        at->step = &running->plan->steps[index];
        for (int i = 0; i < MAX_STEP_OPERANDS; i++) {
            operand used = at->step->operands[i];
            at->operands[i] = used.value ? address(running, at, used) : NULL;
        }
        double start = running->seconds ? clock_now() : 0;
        at->step->run(at);
        if (running->seconds)
            running->seconds[(int64_t)at->thread * running->plan->step_count + index] +=
                clock_now() - start;
    }
}

static void run_task(void *context, int64_t task, int thread)
{
    execution *running = context;
    const stage *group = running->stage;
    frame at = {.host = running->machine->host,
                .run = running->run,
                .kernels = running->machine->kernels,
                .values = running->plan->values,
                .task = task,
                .thread = thread,
                .failed = &running->failed};
    const step *steps = running->plan->steps;
    int64_t first = group->steps.begin;
    if (!steps[first].samples) {
        while (at.task >= larger(steps[first].tasks, 1))
            at.task -= larger(steps[first++].tasks, 1);
        at.is_first = true;
        run_steps(running, (span){first, first + 1}, &at);
        return;
    }
    span samples = span_share((span){0, steps[first].samples}, task, group->tasks);
    int64_t chunks = divide_up(span_length(samples), group->chunk);
    for (int64_t chunk = 0; chunk < chunks; chunk++) {
        at.samples = span_share(samples, chunk, chunks);
        at.is_first = chunk == 0;
        run_steps(running, group->steps, &at);
    }
}

/* A thread goes through a stage's steps again for each chunk; it reports their sums, end to end. */
static void report_intervals(const execution *running, double start)
{
    const plan *timed = running->plan;
    for (int thread = 0; thread < running->machine->threads; thread++) {
        th_interval spent = {.start = start, .thread = thread};
        for (int64_t i = running->stage->steps.begin; i < running->stage->steps.end; i++) {
            spent.node = timed->steps[i].owner;
            spent.method = timed->steps[i].method;
            spent.start += spent.seconds;
            spent.seconds = running->seconds[(int64_t)thread * timed->step_count + i];
            if (spent.seconds > 0)
                running->run->interval(running->run->listener, &spent);
        }
    }
}

th_status plan_run(plan *compiled, const machine *on, const th_run *run, th_error *error)
{
    double called = clock_now();
    TH_TRY(indices_check(compiled->program, run, error));
    for (value *held = compiled->values; held < compiled->values + compiled->value_count; held++)
        if (held->place == TH_PLACE_SCALAR)
            held->scalar = (float)run->scalars[held->at];

    execution running = {.plan = compiled, .machine = on, .run = run};
    if (run->interval)
        running.seconds = calloc((size_t)on->threads * compiled->step_count, sizeof(double));
    for (int32_t i = 0; i < compiled->stage_count && !running.failed; i++) {
        double start = running.seconds ? clock_now() - called : 0;
        running.stage = &compiled->stages[i];
        parallel_for(on->team, running.stage->tasks, run_task, &running);
        if (running.seconds)
            report_intervals(&running, start);
        if (run->gradients_ready && !running.failed)
            run->gradients_ready(run->listener, running.stage->final_from);
    }
    free(running.seconds);
    packed_note_run(on->packed);
    return running.failed
               ? th_fail(error, TH_FAILED, "oneDNN failed in a step, probably for lack of memory")
               : TH_OK;
}
