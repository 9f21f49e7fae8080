/* A transform changes one sample. In `transforms = name(1, key=2)`, arguments without a name go
 * to its options in the order of their declaration. */
#ifndef TRAINHOST_TRANSFORM_H
#define TRAINHOST_TRANSFORM_H

#include "host.h"
#include "options.h"

/* The most pixels that an image may have, at any stage. */
#define TH_MAX_PIXELS (INT64_C(1) << 26)

typedef struct th_extent {
    int64_t height, width;
} th_extent;

typedef struct th_region {
    int64_t top, left;
    th_extent size;
} th_region;

#if TH_TARGET_SDK >= 2
/* A sample's target, or one of its inputs that is no image. */
typedef struct th_sample_field {
    th_array array; /* of int64 or fp32; replace it as you would `input` */
    uint32_t is_target;
    uint32_t is_mask; /* it is [..., H, W], with a value for each pixel of the image */
    double fill;      /* of a mask, for a pixel that shows no part of the image */
} th_sample_field;
#endif

typedef struct th_sample th_sample;
struct th_sample {
    uint32_t size;
    uint32_t reserved;

    /* Replace it with the result; never write into the old data. An image of bytes stands for
     * those bytes divided by 255. */
    th_array input;

    /* The key for th_host.random: a function of the seed, the epoch, the sample and the
     * transform's place in the list. */
    uint64_t random_key;

    /* Memory for the result or for scratch, aligned to 64 bytes, which the host reclaims after
     * the sample's last transform. NULL where there is none. */
    void *(*allocate)(th_sample *sample, uint64_t bytes);

    /* For a decoder, else NULL: the part of its result that will be read, if that has `size`. It
     * may leave the other pixels unset. */
    th_region (*wanted_part)(const th_sample *sample, th_extent size);

#if TH_TARGET_SDK >= 2
    /* The sample's other fields. Of several images each is `input` in its turn, with the same
     * `random_key`, and only the first comes with these. */
    th_sample_field *fields;
    uint64_t field_count;
#endif
};

enum th_transform_flag {
    TH_TRANSFORM_RANDOM = 1, /* [eval] does not inherit it, but its `fixed_form` */
#if TH_TARGET_SDK >= 2
    TH_TRANSFORM_CLAMPS = 2, /* floats to 0..1, so it must come before `normalize` */
    /* It moves no pixel, or moves the masks among `fields` alike. Without this it is refused for a
     * sample that has a mask. */
    TH_TRANSFORM_MASK_SAFE = 4,
    /* Each value of its result depends only on the image's value there and on the channel, and it
     * leaves `fields` alone. As the last transform it may be replaced by a table of its results. */
    TH_TRANSFORM_BY_VALUE = 8,
#endif
};

typedef struct th_transform_context {
    uint32_t size;
    uint32_t reserved;
    const th_host *host;
    const th_options *options;
} th_transform_context;

typedef struct th_transform {
    uint32_t size;
    uint32_t flags; /* enum th_transform_flag */

    /* Main thread. */
    th_status (*create)(const th_transform_context *context, void **transform, th_error *error);
    void (*destroy)(void *transform);

    /* Any thread, several at once. The host puts the shard and the key in front of a message.
     * TH_DAMAGED marks a bad sample, which `max_bad_samples` may pass over. */
    th_status (*apply)(const void *transform, th_sample *sample, th_error *error);

    /* Optional, any thread. The only part that `apply` reads of an image of `size`, given that key.
     * Where the transform is the first, the rest need not be decoded. */
    th_region (*part_read)(const void *transform, uint64_t random_key, th_extent size);

#if TH_TARGET_SDK >= 2
    /* Optional, main thread. For a random transform that sets the size of its result: what [eval]
     * inherits in its place, as in `transforms`. The text starts empty. */
    void (*fixed_form)(const th_options *options, char *text, uint64_t bytes);
#endif
} th_transform;

#endif
