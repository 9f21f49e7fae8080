/* Dropout, whose draws must be the same in every backend. program.h defines them. */
#ifndef IR_DROPOUT_H
#define IR_DROPOUT_H

#include <trainhost/plugin.h>

/* What a node draws for one sample. */
typedef struct dropout_draws {
    uint64_t key;
    uint64_t threshold; /* an element is kept if its 32 bits are at least this */
    float kept;         /* the factor of those */
} dropout_draws;

/* Without the key, which is the sample's. */
dropout_draws dropout_odds_of(const th_node *node);

dropout_draws dropout_draws_of(const th_host *host, const th_run *run, const th_node *node,
                               int64_t sample);

/* Applies `node` to the `count` elements of the run's sample `sample`. */
void dropout_sample(const th_host *host, const th_run *run, const th_node *node, int64_t sample,
                    float *y, const float *x, int64_t count);

/* By which `node` multiplies the run's sample `sample`. */
float stochastic_depth_factor(const th_host *host, const th_run *run, const th_node *node,
                              int64_t sample);

#endif
