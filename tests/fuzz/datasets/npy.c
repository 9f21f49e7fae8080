/* A .npy file, which the checksums of a tar's headers would keep from the webdataset fuzzer. */
#include "dataset/numbers.h"
#include "fuzz.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t bytes)
{
    stored_numbers numbers;
    byte_buffer memory = {0};
    th_array array;
    th_error error;
    if (npy_parse(data, bytes, &numbers, &error) == TH_OK &&
        numbers_convert(&numbers, &memory, &array, &error) == TH_OK)
        REQUIRE((uint64_t)th_shape_count(&array.shape) * numbers.width < bytes);
    free(memory.data);
    return 0;
}
