/* Files that are no samples, though the user may think so. */
#ifndef IMAGEFOLDER_STRAYS_H
#define IMAGEFOLDER_STRAYS_H

#include "dataset/bytes.h"

/* Zeroed, it is empty. */
typedef struct stray_files {
    int64_t count;
    string_list named; /* the first few, and then the first of each further extension */
} stray_files;

typedef struct strays {
    stray_files others;  /* in class folders, and not named as images */
    stray_files outside; /* images beside the class folders */
} strays;

/* Takes a file that is no image of a class, by its path from the source on. Hidden ones, and what
 * file managers leave, do not count. */
th_status strays_add(strays *found, const char *path, th_error *error);

void strays_tell(const strays *found, const th_dataset_context *context);
void strays_free(strays *found);

#endif
