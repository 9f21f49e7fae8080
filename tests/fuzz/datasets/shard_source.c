/* The text of `source`. Brace patterns may stand for a million names, so they get a lower limit and
 * go no further. */
#include "dataset/braces.h"
#include "harness.h"

enum {
    MOST_NAMES = 200
};

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t bytes)
{
    char *source = fuzz_text(data, bytes);
    string_list names = {0};
    th_error error;
    if (braces_expand(source, MOST_NAMES, &names, &error) == TH_OK)
        REQUIRE(names.count >= 1 && names.count <= MOST_NAMES);
    if (!strchr(source, '{'))
        fuzz_dataset(source, (const uint8_t *)"", 0);
    strings_free(&names);
    free(source);
    return 0;
}
