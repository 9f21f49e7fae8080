/* Arrays of NumPy's types, turned into the host's. */
#ifndef DATASETS_NUMBERS_H
#define DATASETS_NUMBERS_H

#include "bytes.h"

/* Little-endian, row-major and not aligned. */
typedef struct stored_numbers {
    char kind;      /* NumPy's: 'u', 'i' or 'f' */
    uint32_t width; /* of one, in bytes */
    th_shape shape; /* its type does not count */
    const uint8_t *data;
    uint64_t bytes;
} stored_numbers;

/* Checks that the bytes are what the shape needs. Unsigned bytes stay where they are; other
 * integers become int64 and reals float32, in `memory`. Messages complete "the field ...". */
th_status numbers_convert(const stored_numbers *numbers, byte_buffer *memory, th_array *array,
                          th_error *error);

/* Of an array of bytes or int64. */
static inline int64_t numbers_integer_at(const th_array *array, int64_t index)
{
    return array->shape.type == TH_UINT8 ? ((const uint8_t *)array->data)[index]
                                         : ((const int64_t *)array->data)[index];
}

/* Reads the header of a .npy file; `numbers` then points into the file. Messages as above. */
th_status npy_parse(const uint8_t *file, uint64_t bytes, stored_numbers *numbers, th_error *error);

#endif
