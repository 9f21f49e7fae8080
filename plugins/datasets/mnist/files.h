/* Finds a split's two files by the names that MNIST and EMNIST come under. */
#ifndef MNIST_FILES_H
#define MNIST_FILES_H

#include <stdbool.h>

#include "idx.h"

#define EMNIST_SUBSETS "balanced|byclass|bymerge|digits|letters|mnist"

typedef struct mnist_files {
    idx_file images;
    idx_file labels;
    bool is_emnist;
} mnist_files;

/* Goes by `source`, `split` and `subset`. The caller frees the URLs, also after a failure. */
th_status mnist_files_find(mnist_files *files, const th_dataset_context *context, th_error *error);

#endif
