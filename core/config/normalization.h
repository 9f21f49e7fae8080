/* What a list of transforms does to the range of an image's values. */
#ifndef CORE_CONFIG_NORMALIZATION_H
#define CORE_CONFIG_NORMALIZATION_H

#include "config/run_config.h"

#define NORMALIZED_CHANNELS 3

/* All calls of `normalize` as one: (x - mean) / std. */
typedef struct normalization {
    double mean[NORMALIZED_CHANNELS];
    double std[NORMALIZED_CHANNELS];
} normalization;

normalization normalization_of(const components *transforms);

/* The same from the transforms that weights record. False where that text cannot be read. */
bool normalization_recorded(const char *transforms, registry *plugins, normalization *found);

bool normalization_equal(const normalization *a, const normalization *b);

/* As a transform, or "no `normalize`". */
phrase normalization_text(const normalization *values);

/* The first transform that clamps to 0..1 what has left that range, or NULL. */
const component *normalization_find_clamp(const components *transforms);

#endif
