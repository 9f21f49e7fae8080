/* The plugin, which opens the collective proper only when a run needs it. */
#include "sibling.h"

#include <trainhost/plugin.h>

static const th_collective *proper;

static th_status create(const th_collective_context *context, void **collective, th_ranks *ranks,
                        th_error *error)
{
    if (!context->memory)
        return th_fail(error, TH_UNSUPPORTED,
                       "nccl only sums the memory of the cuda backend, which opens it by itself");
    if (!proper)
        TH_TRY(sibling_load("nccl.so", "nccl_collective", (const void **)&proper, error));
    return proper->create(context, collective, ranks, error);
}

static void destroy(void *collective)
{
    proper->destroy(collective);
}

static th_status sum_begin(void *collective, th_bucket bucket, th_error *error)
{
    return proper->sum_begin(collective, bucket, error);
}

static th_status wait_for_sums(void *collective, th_error *error)
{
    return proper->wait(collective, error);
}

static th_status check(void *collective, th_error *error)
{
    return proper->check(collective, error);
}

static void cancel(void *collective)
{
    proper->cancel(collective);
}

static const th_collective table = {.size = sizeof table,
                                    .create = create,
                                    .destroy = destroy,
                                    .sum_begin = sum_begin,
                                    .wait = wait_for_sums,
                                    .check = check,
                                    .cancel = cancel};

TH_EXPORT(TH_PLUGIN(.kind = TH_KIND_COLLECTIVE, .name = "nccl", .table = &table,
                    .summary = "sums between NVIDIA GPUs, for the cuda backend"))
