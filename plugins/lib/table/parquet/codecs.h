#ifndef TABLE_PARQUET_CODECS_H
#define TABLE_PARQUET_CODECS_H

#include "cursor.h"

#define CODEC_NONE 0

/* Makes `*data` give what it unpacks to, which must be `bytes` and then lies in `memory`. Messages
 * complete "the column ...". */
th_status codec_unpack(int64_t codec, cursor *data, uint64_t bytes, byte_buffer *memory,
                       th_error *error);

#endif
