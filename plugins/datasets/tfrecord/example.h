/* The Protocol Buffers message tf.train.Example. */
#ifndef TFRECORD_EXAMPLE_H
#define TFRECORD_EXAMPLE_H

#include "dataset/sample.h"

/* Adds a field for each feature, which may point into `data`: a list of numbers as an array, one
 * string as its bytes, and any other list as its message. But for a multi-label task, several
 * strings become lines of text. */
th_status example_read(const uint8_t *data, uint64_t bytes, sample *record, th_error *error);

#endif
