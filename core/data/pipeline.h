/* Runs the decoder and the transforms on a sample's arrays. */
#ifndef CORE_DATA_PIPELINE_H
#define CORE_DATA_PIPELINE_H

#include "config/run_config.h"

/* Zeroed, it is closed. */
typedef struct pipeline {
    const plugin *decoder; /* NULL for none */
    void *decoder_instance;
    void *mask_decoder;  /* another instance, where the targets may be masks */
    const options *keys; /* of the split */
    const components *transforms;
    LIST(void *) instances;
    int64_t channels; /* what images become: 1 or 3 */
} pipeline;

typedef struct scratch_block {
    void *memory;
    uint64_t bytes;
} scratch_block;

/* One thread's memory for one sample at a time. Samples ask for much the same, so the Nth request
 * gets the Nth block again. Zeroed, it is empty. */
typedef struct scratch {
    LIST(scratch_block) blocks;
    size_t used;
} scratch;

void scratch_free(scratch *memory);

/* For the sample in work, until `used` is set to 0 for the next. */
th_status scratch_take(scratch *memory, uint64_t bytes, void **taken, th_error *error);

/* The caller closes it, also after a failure. */
th_status pipeline_open(pipeline *line, const split_config *config, int64_t channels,
                        th_error *error);
void pipeline_close(pipeline *line);

/* Holds what a plugin hands over to the SDK's rules and to the limits on size. */
th_status pipeline_check_array(const th_array *array, th_error *error);

/* A sample on its way. */
typedef struct pipeline_pass {
    const pipeline *line;
    uint64_t random_key; /* from which each transform's comes */
    scratch *memory;     /* holds the results */
    /* Unless it is NULL, an image of bytes skips the transforms that `pipeline_tabulate` covers,
     * which sets this. */
    bool *is_left_as_bytes;
} pipeline_pass;

/* Each replaces the array with its result. The first leaves unset the pixels that the transforms
 * will not read; the second gives the numbers in an image file as a tensor. */
th_status pipeline_decode(const pipeline_pass *pass, th_array *input, th_error *error);
th_status pipeline_decode_mask(const pipeline_pass *pass, th_array *mask, th_error *error);
th_status pipeline_transform(const pipeline_pass *pass, th_array *input, th_sample_field *fields,
                             size_t field_count, th_error *error);

#define BYTE_VALUES 256

/* What the model gets for each byte of an image that is left as bytes: [channels, BYTE_VALUES].
 * False where the transforms refuse such an image. */
bool pipeline_tabulate(const pipeline *line, float *values);

/* Decodes and transforms a sample that is one input. That lives until `memory` is used again. */
th_status pipeline_apply(const pipeline *line, uint64_t random_key, scratch *memory,
                         th_array *input, th_error *error);

#endif
