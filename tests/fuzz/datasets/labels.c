/* A tar's labels, in JSON and in its folders' names. */
#include "harness.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t bytes)
{
    fuzz_target = "json.a.b;json.gz.a;cls";
    fuzz_dataset("data", data, bytes);
    fuzz_target = "folder";
    fuzz_dataset("data", data, bytes);
    return 0;
}
