#include "catalog.h"

#include <internal/image_names.h>
#include <internal/unicode.h>

#include "split_folders.h"
#include "strays.h"

typedef struct findings {
    catalog *images;
    strays left_out;
} findings;

static th_status note_class(void *user, const char *name, const th_object *object, th_error *error)
{
    if (!(object->flags & TH_OBJECT_FOLDER) || *name == '.')
        return TH_OK;
    return strings_add(user, error, "%.*s", (int)strcspn(name, "/"), name);
}

static th_status note_file(void *user, const char *name, const th_object *object, th_error *error)
{
    findings *found = user;
    catalog *images = found->images;
    if (!strchr(name, '/') || !is_image_name(name))
        return strays_add(&found->left_out, name, error);
    TH_TRY(strings_add(&images->paths, error, "%s", name));
    const image_file file = {
        images->paths.items[images->paths.count - 1], object->bytes, -1,
        *object->version ? bytes_hash(0, object->version, strlen(object->version)) : 0};
    return bytes_append(&images->files, &file, sizeof file, error);
}

static int compare_pieces(const char *a, size_t a_bytes, const char *b, size_t b_bytes)
{
    int order = memcmp(a, b, smaller(a_bytes, b_bytes));
    return order ? order : (a_bytes > b_bytes) - (a_bytes < b_bytes);
}

/* Of two texts up to their first '/'. */
static int compare_classes(const void *first, const void *second)
{
    const char *a = *(const char *const *)first, *b = *(const char *const *)second;
    return compare_pieces(a, strcspn(a, "/"), b, strcspn(b, "/"));
}

/* By class, then by folder, then by name. */
static int compare_files(const void *first, const void *second)
{
    const char *a = ((const image_file *)first)->path, *b = ((const image_file *)second)->path;
    int order = compare_classes(&a, &b);
    if (order == 0)
        order = compare_pieces(a, strrchr(a, '/') - a, b, strrchr(b, '/') - b);
    return order ? order : strcmp(a, b);
}

static th_status find_classes(catalog *images, const th_dataset_context *context, th_error *error)
{
    string_list *classes = &images->classes;
    if (context->class_names) {
        for (int64_t label = 0; label < context->classes; label++)
            TH_TRY(strings_add(classes, error, "%s", context->class_names[label]));
        return TH_OK;
    }
    TH_TRY(context->io->list(context->io, context->source, 0, note_class, classes, error));
    if (classes->count > 0)
        qsort(classes->items, classes->count, sizeof *classes->items, compare_classes);
    return TH_OK;
}

static th_status compose_names(const string_list *names, string_list *composed, th_error *error)
{
    for (int64_t at = 0; at < names->count; at++) {
        char *name = unicode_composed(names->items[at]);
        th_status status = name ? strings_add(composed, error, "%s", name) : fail_memory(error);
        free(name);
        TH_TRY(status);
    }
    return TH_OK;
}

/* [train]'s names need not be sorted, so the search goes round, from the last match on. */
static int64_t find_name(const string_list *names, const char *name, int64_t last)
{
    for (int64_t tried = 0; tried < names->count; tried++)
        if (compare_classes(&name, &names->items[(last + tried) % names->count]) == 0)
            return (last + tried) % names->count;
    return -1;
}

/* Moves `*label` to the class of the file at `path`. Of two forms of a name, its own wins. */
static th_status find_label(const catalog *images, const string_list *composed, const char *path,
                            int64_t *label, th_error *error)
{
    int64_t last = *label;
    if ((*label = find_name(&images->classes, path, last)) >= 0)
        return TH_OK;
    char *folder = strndup(path, strcspn(path, "/"));
    char *name = folder ? unicode_composed(folder) : NULL;
    th_status status = name ? TH_OK : fail_memory(error);
    if (name)
        *label = find_name(composed, name, last);
    free(name);
    free(folder);
    return status;
}

static th_status label_files(catalog *images, const string_list *composed, const char *source,
                             th_error *error)
{
    images->class_counts = calloc(images->classes.count + 1, sizeof *images->class_counts);
    if (!images->class_counts)
        return fail_memory(error);
    for (int64_t index = 0, label = 0; index < images->paths.count; index++) {
        image_file *file = catalog_file(images, index);
        if (index == 0 || compare_classes(&file->path, &file[-1].path) != 0)
            TH_TRY(find_label(images, composed, file->path, &label, error));
        if (label < 0) {
            TH_TRY(split_folders_refuse(images, source, error));
            return th_fail(error, TH_INVALID,
                           "%s: has the class \"%.*s\", which [train] lacks; remove or rename it",
                           source, (int)strcspn(file->path, "/"), file->path);
        }
        file->label = label;
        images->class_counts[label]++;
    }
    return TH_OK;
}

/* It sorts the names. */
static th_status refuse_twins(string_list *composed, const char *source, th_error *error)
{
    if (composed->count > 0)
        qsort(composed->items, composed->count, sizeof *composed->items, compare_classes);
    for (int64_t at = 1; at < composed->count; at++)
        if (strcmp(composed->items[at - 1], composed->items[at]) == 0)
            return th_fail(error, TH_INVALID,
                           "%s: has two folders \"%s\", whose names differ only in their Unicode "
                           "form, and which would be two classes; move their images into one",
                           source, composed->items[at]);
    return TH_OK;
}

static th_status check_classes(const catalog *images, string_list *composed,
                               const th_dataset_context *context, th_error *error)
{
    th_status status = split_folders_refuse(images, context->source, error);
    if (status == TH_OK)
        status = refuse_twins(composed, context->source, error);
    if (status == TH_INVALID)
        status = refuse_unless_begun(context->host, context->has_begun, status, error);
    TH_TRY(status);
    /* An empty folder does not exist in a bucket, so counting it would make labels depend on the
     * store. */
    for (int64_t label = 0; label < images->classes.count; label++)
        if (images->class_counts[label] == 0)
            return th_fail(
                error, TH_INVALID,
                "%s: the class folder \"%s\" holds no images; give it some, or remove it",
                context->source, images->classes.items[label]);
    return TH_OK;
}

static th_status find_files(catalog *images, const th_dataset_context *context, th_error *error)
{
    findings found = {.images = images};
    th_status status = context->io->list(context->io, context->source, 1, note_file, &found, error);
    strays_tell(&found.left_out, context);
    strays_free(&found.left_out);
    TH_TRY(status);
    if (images->paths.count == 0)
        return th_fail(error, TH_NOT_FOUND,
                       "%s: no images found; `source` is a folder that has a folder of images for "
                       "each class",
                       context->source);
    qsort(images->files.data, images->paths.count, sizeof(image_file), compare_files);
    return TH_OK;
}

/* Drops the files that belong to the other split. */
static th_status keep_part(catalog *images, const th_holdout *holdout, th_error *error)
{
    const int64_t count = catalog_count(images);
    const char **keys = calloc(count, sizeof *keys);
    int64_t *labels = calloc(count, sizeof *labels), kept_count = 0;
    uint8_t *kept = calloc(count, sizeof *kept);
    th_status status = keys && labels && kept ? TH_OK : fail_memory(error);
    if (keys && labels && kept) {
        for (int64_t index = 0; index < count; index++) {
            keys[index] = catalog_file(images, index)->path;
            labels[index] = catalog_file(images, index)->label;
        }
        holdout->choose(holdout, count, keys, labels, kept);
        for (int64_t index = 0; index < count; index++)
            if (kept[index])
                *catalog_file(images, kept_count++) = *catalog_file(images, index);
            else
                images->class_counts[labels[index]]--;
        images->files.bytes = kept_count * sizeof(image_file);
    }
    free(keys);
    free(labels);
    free(kept);
    return status;
}

th_status catalog_read(catalog *images, const th_dataset_context *context, th_error *error)
{
    TH_TRY(find_files(images, context, error));
    TH_TRY(find_classes(images, context, error));
    string_list composed = {0};
    th_status status = compose_names(&images->classes, &composed, error);
    if (status == TH_OK)
        status = label_files(images, &composed, context->source, error);
    if (status == TH_OK && !context->class_names)
        status = check_classes(images, &composed, context, error);
    strings_free(&composed);
    return status == TH_OK && context->holdout ? keep_part(images, context->holdout, error)
                                               : status;
}

void catalog_free(catalog *images)
{
    strings_free(&images->classes);
    free(images->class_counts);
    strings_free(&images->paths);
    free(images->files.data);
}
