/* The transform `decode`: sniffing, Netpbm, and our use of the other formats' libraries. */
#include <trainhost/plugin.h>

#include "fuzz.h"

enum {
    MAX_BYTES = 1 << 18, /* larger images only make a run slow */
    MAX_BLOCKS = 3,      /* as stored, converted, and upright */
};

typedef struct owning_sample {
    th_sample sample;
    size_t count;
    void *blocks[MAX_BLOCKS];
} owning_sample;

typedef struct chosen_options {
    th_options reader;
    int64_t channels;
    bool reads_masks;
} chosen_options;

static void *allocate(th_sample *sample, uint64_t bytes)
{
    owning_sample *owner = (owning_sample *)sample;
    REQUIRE(bytes <= 4 * TH_MAX_PIXELS && owner->count < MAX_BLOCKS);
    return owner->blocks[owner->count++] = bytes <= MAX_BYTES ? malloc(bytes) : NULL;
}

static th_region middle(const th_sample *sample, th_extent size)
{
    (void)sample;
    return (th_region){
        size.height / 2, size.width / 2, {(size.height + 3) / 4, (size.width + 3) / 4}};
}

static int64_t read_integer(const th_options *options, const char *name, uint32_t item)
{
    (void)item;
    const chosen_options *chosen = (const chosen_options *)options;
    if (strcmp(name, "mask") == 0)
        return chosen->reads_masks;
    return strcmp(name, "channels") == 0 ? chosen->channels : 1;
}

static void decode_file(const uint8_t *data, size_t bytes, bool reads_masks)
{
    const th_transform *table = trainhost_plugins()[0]->table;
    const chosen_options options = {{.integer = read_integer}, bytes % 2 ? 1 : 3, reads_masks};
    void *transform;
    th_error error;
    REQUIRE(table->create(&(th_transform_context){.options = &options.reader}, &transform,
                          &error) == TH_OK);

    const th_array file = {{TH_UINT8, 1, {(int64_t)bytes}}, TH_FORM_ENCODED, .data = data};
    owning_sample owner = {.sample = {.input = file,
                                      .allocate = allocate,
                                      .wanted_part = reads_masks ? NULL : middle}};
    th_status status = table->apply(transform, &owner.sample, &error);
    const th_array *image = &owner.sample.input;
    if (status == TH_OK && reads_masks)
        REQUIRE(image->form == TH_FORM_TENSOR && image->shape.rank == 2);
    else if (status == TH_OK)
        REQUIRE(image->form == TH_FORM_IMAGE && image->shape.dims[2] == options.channels &&
                th_shape_count(&image->shape) > 0);
    else /* the modules are not installed beside a fuzzer */
        REQUIRE(status == TH_DAMAGED || status == TH_NO_MEMORY || status == TH_UNSUPPORTED);

    while (owner.count > 0)
        free(owner.blocks[--owner.count]);
    table->destroy(transform);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t bytes)
{
    decode_file(data, bytes, false);
    decode_file(data, bytes, true);
    return 0;
}
