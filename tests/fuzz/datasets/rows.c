/* A table's numbers, names and paths, which the fuzzers of tests/fuzz/table take only as cells. */
#include "harness.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t bytes)
{
    if (bytes < 4 || memcmp(data, "PAR", 3) != 0) /* a few bytes of it may hold billions of rows */
        fuzz_dataset("data", data, bytes);
    return 0;
}
