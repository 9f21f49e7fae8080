/* The members of a zip file, read into memory. */
#ifndef TORCH_ZIP_H
#define TORCH_ZIP_H

#include <stdbool.h>
#include <trainhost/plugin.h>

typedef struct zip_member {
    char *name; /* below the archive's one folder */
    char *data; /* and a 0 after it */
    uint64_t bytes;
} zip_member;

/* Zeroed, it is empty. */
typedef struct zip_file {
    zip_member *members; /* sorted by name */
    size_t count;
    uint64_t spare_bytes; /* what may still be allocated for its contents */
} zip_file;

/* The caller closes it, also after a failure. */
th_status zip_open(zip_file *zip, const void *data, uint64_t bytes, th_error *error);
void zip_close(zip_file *zip);

/* The member named by the format, or NULL. */
TH_PRINTF(2, 3) zip_member *zip_find(const zip_file *zip, const char *format, ...);

/* From `spare_bytes`, so that a small file cannot ask for much. Use free(). */
th_status zip_allocate(zip_file *zip, uint64_t bytes, void **memory, th_error *error);

#endif
