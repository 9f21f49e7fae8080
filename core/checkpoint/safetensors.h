/* The safetensors format: a u64 length, a JSON header, and the tensors' bytes without a gap. */
#ifndef CORE_CHECKPOINT_SAFETENSORS_H
#define CORE_CHECKPOINT_SAFETENSORS_H

#include "base/json.h"

#define MAX_HEADER_BYTES (96 * MIB) /* a vocabulary stands in it */
#define MAX_HEADER_VALUES                                                                          \
    1000000 /* a tensor takes about ten, and each some hundred bytes once it is parsed */

/* A header being written; zeroed, it is empty. */
typedef struct tensor_header {
    json_t *entries;
    uint64_t data_bytes;
} tensor_header;

/* Returns where the tensor starts, counted from the end of the header. Wider types go first. */
uint64_t safetensors_add(tensor_header *header, const char *name, const th_shape *shape);

/* All that stands before the data, a multiple of 64 bytes. `metadata` is an object of texts. */
buffer safetensors_finish(tensor_header *header, const json_t *metadata);

/* A file in memory whose header was checked against its length. Zeroed, it is closed. */
typedef struct tensor_file {
    json_t *entries;  /* by name */
    json_t *metadata; /* may be NULL */
    const char *data;
    size_t header_values;
} tensor_file;

/* The bytes outlive the file. Messages complete "URL: ". The caller closes it, also after a
 * failure. */
th_status safetensors_open(tensor_file *file, const char *bytes, uint64_t count, th_error *error);
void safetensors_close(tensor_file *file);

/* Of an entry; the type is 0 where the host cannot convert it. Any float counts as TH_FLOAT32. */
th_shape safetensors_shape(const json_t *entry);

/* Copies an entry's values as fp32, or as the int64 that they are. */
void safetensors_read(const tensor_file *file, const json_t *entry, uint32_t type, void *values);

/* Copies an entry's bytes to `offset` in other data, where the entry then points. Returns their
 * count. */
uint64_t safetensors_move(const tensor_file *file, json_t *entry, char *data, uint64_t offset);

/* Whether no value is NaN or infinite. */
bool floats_are_finite(const float *values, int64_t count);

#endif
