/* MNIST and its look-alikes: a file of images and a file of labels, as one shard. */
#include <inttypes.h>
#include <stdbool.h>
#include <stdlib.h>
#include <string.h>

#include "dataset/sample.h"
#include "files.h"

enum {
    FEWEST_CLASSES = 10,
    FINGERPRINT_BYTES = 64,
};

typedef struct split_content {
    idx_array images;
    idx_array labels;
    char fingerprint[FINGERPRINT_BYTES];
} split_content;

typedef struct mnist_split {
    const th_host *host;
    const th_io *io;
    uint64_t memory_limit;
    mnist_files files;
    bool transposes;
    /* `create` reads it for the fingerprint; the first `read_shard` takes its values away. */
    split_content content;
} mnist_split;

static const th_option *const options[] = {
    TH_OPTION("split", TH_OPTION_CHOICE, "which files to read; train in [train], test in [eval]",
              .choices = "train|test", .flags = TH_OPTION_PER_SPLIT),
    TH_OPTION("subset", TH_OPTION_CHOICE, "which of EMNIST's sets, where the folder has several",
              .choices = EMNIST_SUBSETS),
    TH_OPTION("transpose", TH_OPTION_BOOL, "swap rows and columns, which turns EMNIST upright",
              .fallback = "false"),
    NULL,
};

static void content_release(split_content *content)
{
    free(content->images.values);
    free(content->labels.values);
    content->images.values = content->labels.values = NULL;
}

static th_status transpose_images(idx_array *images, th_error *error)
{
    size_t height = images->height, width = images->width;
    uint8_t *stored = malloc(height * width);
    if (!stored)
        return fail_memory(error);
    for (uint8_t *image = images->values; image < images->values + images->bytes;
         image += height * width) {
        memcpy(stored, image, height * width);
        for (size_t y = 0; y < height; y++)
            for (size_t x = 0; x < width; x++)
                image[x * height + y] = stored[y * width + x];
    }
    free(stored);
    images->height = width;
    images->width = height;
    return TH_OK;
}

/* The caller releases `content`, even after a failure. */
static th_status content_read(const mnist_split *split, split_content *content, th_error *error)
{
    idx_array *images = &content->images, *labels = &content->labels;
    TH_TRY(idx_read(split->io, &split->files.images, split->memory_limit, images, error));
    TH_TRY(idx_read(split->io, &split->files.labels, split->memory_limit, labels, error));
    if (images->count != labels->count)
        return th_fail(error, TH_DAMAGED,
                       "%s has %" PRIu32 " images, but %s has %" PRIu32
                       " labels; the two files do not belong together",
                       split->files.images.url, images->count, split->files.labels.url,
                       labels->count);
    if (split->transposes)
        TH_TRY(transpose_images(images, error));
    snprintf(content->fingerprint, sizeof content->fingerprint,
             "%" PRIu32 "x%" PRIu32 "x%" PRIu32 "-%08" PRIx32 "-%08" PRIx32, images->count,
             images->height, images->width, split->host->crc32c(0, images->values, images->bytes),
             split->host->crc32c(0, labels->values, labels->bytes));
    return TH_OK;
}

static int64_t count_classes(const idx_array *labels)
{
    int64_t classes = FEWEST_CLASSES;
    for (uint32_t row = 0; row < labels->count; row++)
        if (labels->values[row] >= classes)
            classes = labels->values[row] + 1;
    return classes;
}

static void destroy(void *dataset)
{
    mnist_split *split = dataset;
    content_release(&split->content);
    free(split->files.images.url);
    free(split->files.labels.url);
    free(split);
}

static th_status create(const th_dataset_context *context, void **dataset, th_dataset_info *info,
                        th_error *error)
{
    mnist_split *split = malloc(sizeof *split);
    if (!split)
        return fail_memory(error);
    *split = (mnist_split){.host = context->host,
                           .io = context->io,
                           .memory_limit = context->memory_limit,
                           .transposes = th_option_integer(context->options, "transpose")};
    th_status status = mnist_files_find(&split->files, context, error);
    if (status == TH_OK)
        status = content_read(split, &split->content, error);
    if (status != TH_OK) {
        destroy(split);
        return status;
    }
    if (split->files.is_emnist && !split->transposes && !context->evaluating)
        context->host->say(
            TH_LEVEL_INFO,
            "EMNIST's images are transposed, as in torchvision; for a model that is to "
            "read upright pictures, set [train] transpose = true");
    info->channels = 1;
    info->shard_count = 1;
    info->classes = count_classes(&split->content.labels);
    *dataset = split;
    return TH_OK;
}

static void describe_shard(void *dataset, int64_t index, th_shard *shard)
{
    (void)index;
    const mnist_split *split = dataset;
    shard->url = split->files.images.url;
    shard->samples = split->content.images.count;
    shard->fingerprint = split->content.fingerprint;
}

static th_status content_emit(const split_content *content, th_emit emit, void *user,
                              th_error *error)
{
    const idx_array *images = &content->images;
    char key[16];
    int64_t label;
    th_field image = {.size = sizeof image,
                      .name = "image",
                      .array = {.shape = {TH_UINT8, 3, {images->height, images->width, 1}},
                                .form = TH_FORM_IMAGE}};
    const th_field target = {
        .size = sizeof target, .name = "label", .array = {.shape.type = TH_INT64, .data = &label}};

    for (uint32_t row = 0; row < images->count; row++) {
        snprintf(key, sizeof key, "%" PRIu32, row);
        image.array.data = images->values + (uint64_t)row * images->height * images->width;
        label = content->labels.values[row];
        TH_TRY(sample_emit_pair(key, &image, &target, emit, user, error));
    }
    return TH_OK;
}

static th_status content_read_again(const mnist_split *split, split_content *content,
                                    th_error *error)
{
    TH_TRY(content_read(split, content, error));
    if (strcmp(content->fingerprint, split->content.fingerprint) != 0)
        return th_fail(error, TH_DAMAGED, "%s: it or its labels changed during the run",
                       split->files.images.url);
    return TH_OK;
}

static th_status read_shard(void *dataset, int64_t index, th_emit emit, void *user, th_error *error)
{
    (void)index;
    mnist_split *split = dataset;
    split_content content = split->content;
    split->content.images.values = split->content.labels.values = NULL;

    th_status status = content.images.values ? TH_OK : content_read_again(split, &content, error);
    if (status == TH_OK)
        status = content_emit(&content, emit, user, error);
    content_release(&content);
    return status;
}

static const th_dataset table = {
    .size = sizeof table,
    .create = create,
    .destroy = destroy,
    .describe_shard = describe_shard,
    .read_shard = read_shard,
};

TH_EXPORT(TH_PLUGIN(.kind = TH_KIND_DATASET, .name = "mnist", .options = options, .table = &table,
                    .summary = "IDX files, as MNIST, Fashion-MNIST and EMNIST come"))
