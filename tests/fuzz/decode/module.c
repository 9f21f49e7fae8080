/* Our use of the library of one format that has a module; DECODER names its function. */
#include "transforms/decode/formats.h"

#include "fuzz.h"

enum {
    MAX_BYTES = 1 << 18, /* larger images only make a run slow */
};

typedef struct owning_sample {
    th_sample sample;
    void *pixels;
} owning_sample;

static void *allocate(th_sample *sample, uint64_t bytes)
{
    owning_sample *owner = (owning_sample *)sample;
    REQUIRE(bytes > 0 && bytes <= 4 * TH_MAX_PIXELS && !owner->pixels);
    return owner->pixels = bytes <= MAX_BYTES ? malloc(bytes) : NULL;
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t bytes)
{
    owning_sample owner = {.sample.allocate = allocate};
    decoding job = {{data, bytes},
                    &owner.sample,
                    .wants_grey = bytes % 2,
                    .wants_numbers = bytes % 4 == 2,
                    .reads_exif = true};
    th_error error;
    th_status status = DECODER(&job, &error);
    int64_t channels = owner.sample.input.shape.dims[2];
    if (status == TH_OK)
        REQUIRE(owner.pixels && (channels == 1 || channels == 3 || channels == 4));
    else
        REQUIRE(status == TH_DAMAGED || status == TH_NO_MEMORY);
    free(owner.pixels);
    return 0;
}
