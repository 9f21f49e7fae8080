#include "plan.h"

#include "ir/nodes.h"

#include <stdlib.h>

th_status plan_compile(plan *made, const th_program *program, stored *all, bool in_bf16,
                       th_error *error)
{
    TH_TRY(program_check(program, error));
    made->program = program;
    char *text = NULL;
    th_status status = module_write(program, all, in_bf16, &made->ports, &text, error);
    if (status == TH_OK)
        status = devices_compile(all->on, text, &made->executable, &made->work_bytes, error);
    free(text);
    TH_TRY(status);
    const size_t replicas = all->on->count;
    made->arguments = calloc(replicas * made->ports.argument_count + 1, sizeof(PJRT_Buffer *));
    made->results = calloc(replicas * made->ports.result_count + 1, sizeof(PJRT_Buffer *));
    made->downloads = calloc(replicas * made->ports.result_count + 1, sizeof(PJRT_Event *));
    made->sample_keys = calloc((size_t)program->samples + 1, sizeof *made->sample_keys);
    return made->arguments && made->results && made->downloads && made->sample_keys
               ? TH_OK
               : th_fail(error, TH_NO_MEMORY, "out of memory");
}

void plan_free(plan *made, const devices *on)
{
    if (made->executable)
        DO(on->from->api, LoadedExecutable_Destroy, NULL, .executable = made->executable);
    module_free(&made->ports);
    free((void *)made->arguments);
    free((void *)made->results);
    free((void *)made->downloads);
    free(made->sample_keys);
}

/* NULL where that replica has no samples. */
static const th_run *run_of(const th_run *first, uint32_t replica)
{
    while (first && first->device != replica)
        first = first->beside;
    return first;
}

static th_status give_arguments(plan *running, const devices *on, const th_host *host,
                                const th_run *first, uint32_t replica, th_error *error)
{
    const module *ports = &running->ports;
    const th_run *own = run_of(first, replica), *run = own ? own : first;
    float numbers[NUMBER_COUNT] = {[NUMBER_ACCUMULATES] = first->accumulate != 0,
                                   [NUMBER_TAKES_PART] = own != NULL,
                                   [NUMBER_AVERAGES] = first->shares != NULL,
                                   [NUMBER_SHARE] = first->shares ? first->shares[replica] : 0};
    for (int64_t i = 0; i < ports->scalar_count; i++)
        numbers[NUMBER_SCALARS + i] = (float)run->scalars[i];
    for (int32_t i = 0; i < running->program->samples; i++)
        running->sample_keys[i] = host->random(run->random_key, (uint64_t)(run->first_sample + i));

    PJRT_Buffer **buffers = running->arguments + replica * ports->argument_count;
    for (size_t i = 0; i < ports->argument_count; i++) {
        const port *each = &ports->arguments[i];
        const void *data = each->kind == PORT_INPUT     ? run->inputs[each->at]
                           : each->kind == PORT_NUMBERS ? (const void *)numbers
                                                        : running->sample_keys;
        if (each->kind == PORT_STORED)
            buffers[i] = each->tensor->buffers[replica];
        else
            TH_TRY(devices_upload(on, replica, each->value.type, data, &buffers[i], error));
    }
    return TH_OK;
}

static void release_arguments(plan *running, const devices *on)
{
    const module *ports = &running->ports;
    for (size_t i = 0; i < on->count * ports->argument_count; i++)
        if (ports->arguments[i % ports->argument_count].kind != PORT_STORED)
            devices_release(on, &running->arguments[i], 1);
}

static th_status take_results(plan *running, const devices *on, const th_run *first,
                              th_error *error)
{
    const module *ports = &running->ports;
    const size_t count = on->count * ports->result_count;
    th_status status = TH_OK;
    for (size_t i = 0; i < count; i++) {
        const uint32_t replica = (uint32_t)(i / ports->result_count);
        const port *each = &ports->results[i % ports->result_count];
        if (each->kind == PORT_STORED) { /* the emptied buffer is released in its place */
            PJRT_Buffer *next = running->results[i];
            running->results[i] = each->tensor->buffers[replica];
            each->tensor->buffers[replica] = next;
            continue;
        }
        const th_run *run = run_of(first, replica);
        if (run && status == TH_OK)
            status = devices_download(on, running->results[i], &each->value.type.shape,
                                      run->outputs[each->at], &running->downloads[i], error);
    }
    const th_status waited =
        devices_await(on, running->downloads, count, status == TH_OK ? error : NULL);
    devices_release(on, running->results, count);
    return status == TH_OK ? waited : status;
}

th_status plan_run(plan *running, stored *all, const th_host *host, const th_run *first,
                   th_error *error)
{
    devices *on = all->on;
    TH_TRY(indices_check(running->program, first, error));
    for (const th_run *each = first->beside; each; each = each->beside)
        TH_TRY(indices_check(running->program, each, error));
    th_status status = stored_flush(all, error);
    for (uint32_t replica = 0; replica < on->count && status == TH_OK; replica++)
        status = give_arguments(running, on, host, first, replica, error);
    if (status == TH_OK)
        status =
            devices_run(on, running->executable, running->arguments, running->ports.argument_count,
                        running->results, running->ports.result_count, error);
    release_arguments(running, on);
    return status == TH_OK ? take_results(running, on, first, error) : status;
}
