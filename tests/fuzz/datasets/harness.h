/* Runs the data set plugin that is linked in over objects in memory. */
#ifndef FUZZ_DATASETS_HARNESS_H
#define FUZZ_DATASETS_HARNESS_H

#include <trainhost/plugin.h>

#include "fuzz.h"

/* Opens `source` with default options, and reads its shards. What stands before the input's first
 * "\n--\n" is each index and each file of labels; the rest is every other object. Checksums are all
 * 0, so that they do not stop the fuzzer. */
void fuzz_dataset(const char *source, const uint8_t *data, size_t bytes);

/* Unless it is NULL, the value of the option `target`. */
extern const char *fuzz_target;

/* Unless it is NULL: names of further options, each followed by its value, and then NULL. */
extern const char *const *fuzz_options;

/* Those objects alone, until the next call. */
const th_io *fuzz_objects(const uint8_t *data, size_t bytes);

#endif
