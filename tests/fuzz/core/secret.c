#include "base/secret.h"

#include "base/text.h"
#include "fuzz.h"

#define SECRET "hunter2-token"

/* The linker puts this in the place of getrandom, so the marked break is the same in each run. */
long random_stand_in(void *into, size_t bytes, unsigned flags) __asm__("__wrap_getrandom");

long random_stand_in(void *into, size_t bytes, unsigned flags)
{
    (void)flags;
    for (size_t at = 0; at < bytes; at++)
        ((uint8_t *)into)[at] = (uint8_t)(151 * at + 59);
    return (long)bytes;
}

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
