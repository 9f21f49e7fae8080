/* How images are prepared for a model, as transformers and timm write it down. */
#ifndef CORE_PRETRAINED_PREPROCESSING_H
#define CORE_PRETRAINED_PREPROCESSING_H

#include "base/json.h"
#include "config/normalization.h"

/* In this order. What is zero is left out. */
typedef struct preprocessing {
    int channels;
    th_extent resized; /* without a width, the height is the short side */
    bool is_bicubic;
    th_extent cropped;
    bool crop_rounds_down;
    normalization normalized;
} preprocessing;

/* From timm's config.json, or else from transformers' preprocessor_config.json, which may be NULL.
 */
th_status preprocessing_read(const json_t *config, const json_t *preprocessor, preprocessing *steps,
                             th_error *error);

/* As `transforms` lists them. The caller frees it. */
char *preprocessing_transforms(const preprocessing *steps);

/* The other way round, for transforms whose result is `shape`. */
preprocessing preprocessing_of(const components *transforms, const th_shape *shape);

/* A preprocessor_config.json, which the caller releases. */
json_t *preprocessing_for_transformers(const preprocessing *steps);

/* Changes a config.json. */
void preprocessing_for_timm(const preprocessing *steps, json_t *config);

#endif
