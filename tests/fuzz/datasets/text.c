/* A tokenizer.json, and then plain text or a table. */
#include "harness.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t bytes)
{
    fuzz_options = (const char *const[]){
        "tokenizer", "tokenizer.json", "block", "5", "shard_tokens", "80", NULL};
    fuzz_target = memmem(data, bytes, "answer", 6) ? "answer" : NULL;
    fuzz_dataset("data", data, bytes);
    return 0;
}
