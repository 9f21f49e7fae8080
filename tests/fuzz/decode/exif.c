#include "transforms/decode/exif.h"

#include "fuzz.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t bytes)
{
    const span block = {data, bytes};
    REQUIRE(orientation_of(exif_tag(block), xmp_tag(block)) <=
            (MIRROR_COLUMNS | MIRROR_ROWS | TRANSPOSE));
    return 0;
}
