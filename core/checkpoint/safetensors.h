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

/* A file's header, checked against the file's length. Zeroed, it is closed. */
typedef struct tensor_file {
    json_t *entries;  /* by name */
    json_t *metadata; /* may be NULL */
    uint64_t data_start;
    size_t header_values;
} tensor_file;

#define SAFETENSORS_FIRST_BYTES 64

/* How much of a file of `count` bytes `safetensors_open` needs, from its first bytes. */
uint64_t safetensors_head_bytes(const char *first, uint64_t count);

/* Messages complete "URL: ". The caller closes it, also after a failure. */
th_status safetensors_open(tensor_file *file, const char *head, uint64_t count, th_error *error);
void safetensors_close(tensor_file *file);

/* Of an entry; the type is 0 where the host cannot convert it. Any float counts as TH_FLOAT32. */
th_shape safetensors_shape(const json_t *entry);

/* Where an entry begins, counted from `data_start`; and the size of one of its values. */
uint64_t safetensors_start(const json_t *entry);
uint64_t safetensors_value_bytes(const json_t *entry);

/* Copies some of an entry's values as fp32, or as the int64 that they are. */
void safetensors_convert(const json_t *entry, const char *from, int64_t count, uint32_t type,
                         void *values);

/* Whether no value is NaN or infinite. */
bool floats_are_finite(const float *values, int64_t count);

#endif
