/* A file of token ids: NumPy's .npy, llm.c's .bin with its header, or nanoGPT's bare .bin. */
#ifndef TOKENS_ID_FILE_H
#define TOKENS_ID_FILE_H

#include "dataset/blocks.h"

typedef struct id_file {
    const char *url;
    th_object object;
    int64_t first; /* the ids of the files before it */

    int64_t start; /* in bytes */
    int64_t width; /* of an id, in bytes */
    int64_t is_signed;
    int64_t vocabulary; /* that its header implies, or 0 */
    int64_t hash;       /* of its first bytes */
} id_file;

/* How to read a file without a header. */
typedef struct bare_form {
    int64_t width;
    bool is_chosen; /* by the user, so it is not doubted */
} bare_form;

/* Fills in all but `url` and `first`. */
th_status id_file_open(id_file *file, const th_dataset_context *context, bare_form bare,
                       th_error *error);

static inline int64_t id_file_count(const id_file *file)
{
    return (int64_t)((file->object.bytes - file->start) / file->width);
}

/* Passes those ids on, and refuses one that is not below `vocabulary`. */
th_status id_file_read(const id_file *file, const th_io *io, index_range ids, int64_t vocabulary,
                       block_cutter *cutter, th_error *error);

#endif
