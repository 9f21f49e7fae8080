/* The images below a folder, in the order and with the numbering of torchvision's ImageFolder. */
#ifndef IMAGEFOLDER_CATALOG_H
#define IMAGEFOLDER_CATALOG_H

#include "dataset/bytes.h"

typedef struct image_file {
    const char *path; /* from the folder on, so it starts with the class */
    uint64_t bytes;
    int64_t label;
    uint64_t version; /* a hash of the store's; 0 where that has none */
} image_file;

/* Zeroed, it is empty. */
typedef struct catalog {
    string_list classes;
    int64_t *class_counts;
    string_list paths;
    byte_buffer files; /* of image_file: one for each path, but for those of the other split */
} catalog;

static inline int64_t catalog_count(const catalog *images)
{
    return (int64_t)(images->files.bytes / sizeof(image_file));
}

static inline image_file *catalog_file(const catalog *images, int64_t index)
{
    return (image_file *)images->files.data + index;
}

/* Finds at least one image, though a holdout may keep none, and warns of the files that it leaves
 * out. The caller frees the catalog, also after a failure. */
th_status catalog_read(catalog *images, const th_dataset_context *context, th_error *error);
void catalog_free(catalog *images);

#endif
