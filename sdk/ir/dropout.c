#include "ir/dropout.h"

#include <math.h>

dropout_draws dropout_odds_of(const th_node *node)
{
    const double probability = th_node_attribute(node, TH_ATTRIBUTE_PROBABILITY);
    return (dropout_draws){.threshold = (uint64_t)ceil(probability * 0x1p32),
                           .kept = probability < 1 ? (float)(1 / (1 - probability)) : 0};
}

dropout_draws dropout_draws_of(const th_host *host, const th_run *run, const th_node *node,
                               int64_t sample)
{
    const uint64_t stream = (uint64_t)th_node_attribute(node, TH_ATTRIBUTE_RANDOM_STREAM);
    dropout_draws draws = dropout_odds_of(node);
    draws.key = host->random(host->random(run->random_key, run->first_sample + sample), stream);
    return draws;
}

void dropout_sample(const th_host *host, const th_run *run, const th_node *node, int64_t sample,
                    float *y, const float *x, int64_t count)
{
    const dropout_draws draws = dropout_draws_of(host, run, node, sample);
    /* Multiplying by 0 keeps a NaN, as PyTorch does. */
    const float factors[] = {0, draws.kept};
    uint64_t bits = 0;
    for (int64_t i = 0; i < count; i++) {
        bits = i % 2 ? bits >> 32 : host->random(draws.key, i / 2);
        y[i] = x[i] * factors[(uint32_t)bits >= draws.threshold];
    }
}

float stochastic_depth_factor(const th_host *host, const th_run *run, const th_node *node,
                              int64_t sample)
{
    float factor = 1;
    dropout_sample(host, run, node, sample, &factor, &factor, 1);
    return factor;
}
