#include "files.h"

#include "dataset/location.h"

enum {
    STEM_BYTES = 48
};

/* Tries each spelling of the file's name, of which `stem` is the start: "raw/train". */
static th_status find_file(const th_io *io, const char *source, const char *stem, idx_file *file,
                           th_error *error)
{
    static const char *const spellings[][2] = {{"-", ""}, {"-", ".gz"}, {".", ""}, {".", ".gz"}};
    const char *content = file->kind == IDX_IMAGES ? "images" : "labels";
    th_status result = TH_NOT_FOUND;
    for (size_t index = 0; index < TH_COUNT(spellings); index++) {
        char name[2 * STEM_BYTES], *url;
        snprintf(name, sizeof name, "%s-%s%sidx%d-ubyte%s", stem, content, spellings[index][0],
                 file->kind, spellings[index][1]);
        TH_TRY(location_join(source, name, &url, error));
        th_object object = {.size = sizeof object};
        th_error refusal;
        th_status status = io->stat(io, url, &object, &refusal);
        if (status == TH_OK) {
            file->url = url;
            file->stored_bytes = object.bytes;
            return TH_OK;
        }
        free(url);
        if (!location_try_next(status, &refusal, &result, error))
            break;
    }
    return result;
}

static th_status fail_missing(const char *source, const char *stem, const char *ending,
                              const char *remedy, th_error *error)
{
    char name[2 * STEM_BYTES], *url;
    snprintf(name, sizeof name, "%s-%s-ubyte", stem, ending);
    TH_TRY(location_join(source, name, &url, error));
    th_error_set(error, "%s: not found, with or without .gz; %s", url, remedy);
    free(url);
    return TH_NOT_FOUND;
}

/* Sets `stem` to the first of the folders with such images, and `prefix` after it. */
static th_status find_images(const th_dataset_context *context, const char *const *folders,
                             const char *prefix, char stem[STEM_BYTES], idx_file *images,
                             th_error *error)
{
    th_status status = TH_NOT_FOUND;
    for (; *folders; folders++) {
        snprintf(stem, STEM_BYTES, "%s%s", *folders, prefix);
        th_error refusal;
        th_status found = find_file(context->io, context->source, stem, images, &refusal);
        if (!location_try_next(found, &refusal, &status, error))
            break;
    }
    return status;
}

/* Of one of the `subsets`, which '|' separates, and of only one. `status` and `error` are what came
 * of the search so far. */
static th_status find_emnist_images(const th_dataset_context *context, const char *subsets,
                                    bool test, char stem[STEM_BYTES], idx_file *images,
                                    th_status status, th_error *error)
{
    static const char *const folders[] = {"", "gzip/", "raw/", "EMNIST/raw/", NULL};
    for (const char *name = subsets; *name; name += *name == '|') {
        char prefix[STEM_BYTES / 2], tried[STEM_BYTES];
        int bytes = (int)strcspn(name, "|");
        snprintf(prefix, sizeof prefix, "emnist-%.*s-%s", bytes, name, test ? "test" : "train");
        name += bytes;
        idx_file file = {.kind = IDX_IMAGES};
        th_error refusal;
        th_status found = find_images(context, folders, prefix, tried, &file, &refusal);
        if (found != TH_OK && !location_try_next(found, &refusal, &status, error))
            return status;
        if (found == TH_OK && images->url) {
            free(file.url);
            return th_fail(
                error, TH_INVALID,
                "%s: holds several of EMNIST's sets; set `subset` to one of " EMNIST_SUBSETS,
                context->source);
        }
        if (found == TH_OK) {
            *images = file;
            memcpy(stem, tried, STEM_BYTES);
        }
    }
    return images->url ? TH_OK : status;
}

th_status mnist_files_find(mnist_files *files, const th_dataset_context *context, th_error *error)
{
    static const char *const folders[] = {"", "raw/", "MNIST/raw/", NULL};
    *files = (mnist_files){.images.kind = IDX_IMAGES, .labels.kind = IDX_LABELS};
    const char *source = context->source, *split = th_option_text(context->options, "split");
    const char *subset = th_option_text(context->options, "subset");
    bool test = split ? strcmp(split, "test") == 0 : context->evaluating;
    char stem[STEM_BYTES], prefix[STEM_BYTES / 2];
    if (subset)
        snprintf(prefix, sizeof prefix, "emnist-%s-%s", subset, test ? "test" : "train");
    else
        snprintf(prefix, sizeof prefix, "%s", test ? "t10k" : "train");

    th_status status =
        subset ? TH_NOT_FOUND : find_images(context, folders, prefix, stem, &files->images, error);
    files->is_emnist = status == TH_NOT_FOUND || status == TH_DENIED;
    if (files->is_emnist)
        status = find_emnist_images(context, subset ? subset : EMNIST_SUBSETS, test, stem,
                                    &files->images, status, error);
    if (status == TH_NOT_FOUND)
        return fail_missing(source, prefix, "images-idx3",
                            "set `source` to the folder that holds the IDX files", error);
    TH_TRY(status);
    status = find_file(context->io, source, stem, &files->labels, error);
    if (status == TH_NOT_FOUND)
        return fail_missing(source, stem, "labels-idx1", "the images beside it need it", error);
    return status;
}
