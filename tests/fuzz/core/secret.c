#include "base/secret.h"

#include "base/text.h"
#include "fuzz.h"

#define SECRET "hunter2-token"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t bytes)
{
    secret_add(SECRET);
    char *text = fuzz_text(data, bytes);
    char *shown = secret_make_printable(text);
    REQUIRE(!strstr(shown, SECRET));
    REQUIRE(text_is_utf8(shown) && !strpbrk(shown, "\a\b\r\x1B\x7F"));
    /* The fuzzer learns the marked break by watching comparisons. */
    REQUIRE(!strchr(shown, '\n') || strstr(text, printable_break()));
    free(shown);
    free(secret_redact_value(text));
    free(text);
    return 0;
}
