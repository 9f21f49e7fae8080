/* What TensorFlow Datasets writes beside its shards. */
#ifndef TFRECORD_TFDS_H
#define TFRECORD_TFDS_H

#include "dataset/shard_list.h"

/* Where the shards are those of one TFDS folder, adds their counts and the classes of the feature
 * that `target` names first. What is absent or of another kind adds nothing. */
th_status tfds_complete(shard_list *list, const th_io *io, const char *target, th_error *error);

#endif
