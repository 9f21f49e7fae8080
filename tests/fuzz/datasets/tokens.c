/* A file of token ids. */
#include "harness.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t bytes)
{
    fuzz_options =
        (const char *const[]){"vocabulary", "300", "block", "3", "shard_tokens", "9", NULL};
    fuzz_dataset("data.bin", data, bytes);
    return 0;
}
