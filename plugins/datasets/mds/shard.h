/* One shard: a count, the samples' offsets, a copy of the schema, and the samples. */
#ifndef MDS_SHARD_H
#define MDS_SHARD_H

#include "columns.h"

/* It owns its texts. Its schema belongs to the index. */
typedef struct mds_shard {
    char *url;
    int64_t first; /* the id of its first sample, counted over all shards */
    int64_t samples;
    int64_t stored_bytes;
    int64_t unpacked_bytes;
    bool is_compressed;
    char *hashes; /* of the stored file, as JSON, which is smaller unparsed; or NULL */
    columns schema;
} mds_shard;

th_status mds_shard_read(const mds_shard *shard, const th_io *io, sample *record, th_error *error);

#endif
