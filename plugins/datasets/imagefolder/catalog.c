#include "catalog.h"

#include <internal/image_names.h>

static th_status note_class(void *user, const char *name, const th_object *object, th_error *error)
{
    if (!(object->flags & TH_OBJECT_FOLDER) || *name == '.')
        return TH_OK;
    return strings_add(user, error, "%.*s", (int)strcspn(name, "/"), name);
}

static th_status note_file(void *user, const char *name, const th_object *object, th_error *error)
{
    catalog *images = user;
    if (!strchr(name, '/') || !is_image_name(name))
        return TH_OK;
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

/* [train]'s names need not be sorted, so the search goes round, from the last match on. */
static th_status label_files(catalog *images, const char *source, th_error *error)
{
    const string_list *classes = &images->classes;
    for (int64_t index = 0, label = 0; index < images->paths.count; index++) {
        image_file *file = catalog_file(images, index);
        int64_t tried = 0;
        for (; tried < classes->count && compare_classes(&file->path, &classes->items[label]);
             tried++)
            label = (label + 1) % classes->count;
        if (tried == classes->count)
            return th_fail(error, TH_INVALID,
                           "%s: has the class \"%.*s\", which [train] lacks; remove or rename it",
                           source, (int)strcspn(file->path, "/"), file->path);
        file->label = label;
    }
    return TH_OK;
}

/* An empty folder does not exist in a bucket, so counting it would make labels depend on the store.
 */
static th_status check_classes_are_used(const catalog *images, const char *source, th_error *error)
{
    int64_t unused = 0;
    for (int64_t index = 0; index < images->paths.count; index++)
        unused += catalog_file(images, index)->label == unused;
    if (unused == images->classes.count)
        return TH_OK;
    return th_fail(error, TH_INVALID, "%s: the class folder \"%s\" holds no images; remove it",
                   source, images->classes.items[unused]);
}

th_status catalog_read(catalog *images, const th_dataset_context *context, th_error *error)
{
    const char *source = context->source;
    TH_TRY(context->io->list(context->io, source, 1, note_file, images, error));
    if (images->paths.count == 0)
        return th_fail(error, TH_NOT_FOUND,
                       "%s: no images found; `source` is a folder that has a folder of images for "
                       "each class",
                       source);
    qsort(images->files.data, images->paths.count, sizeof(image_file), compare_files);
    TH_TRY(find_classes(images, context, error));
    TH_TRY(label_files(images, source, error));
    return context->class_names ? TH_OK : check_classes_are_used(images, source, error);
}

void catalog_free(catalog *images)
{
    strings_free(&images->classes);
    strings_free(&images->paths);
    free(images->files.data);
}
