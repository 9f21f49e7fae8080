/* Llama's rotary embedding, in the forms that config.json gives it. */
#ifndef LLAMA_ROTATION_H
#define LLAMA_ROTATION_H

#include "../../lib/model/transformer.h"

#define ROTATION_OPTIONS                                                                           \
    TH_OPTION("rope_theta", TH_OPTION_REAL, "the base of the rotary embedding; 10000 by default",  \
              .range = "[1, inf)"),                                                                \
        TH_OPTION("rope_parameters", TH_OPTION_TEXT,                                               \
                  "as JSON, with a rope_type of default, linear or llama3"),                       \
        TH_OPTION("rope_scaling", TH_OPTION_TEXT, "the same, as transformers 4 names it")

typedef struct rotation {
    double base;
    th_value cosines, sines; /* [T, D], where the frequencies are scaled; else zeroed */
} rotation;

/* For samples like `ids`, and heads of `width`. */
rotation rotation_describe(th_value ids, int64_t width, const th_options *options);

/* x: [N, heads, T, D] */
th_value rotation_apply(const rotation *self, th_value x);

#endif
