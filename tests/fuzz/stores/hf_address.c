/* An address that is taken stays within its repository; the Hub's headers are read safely. */
#include "fuzz.h"
#include "stores/hf/address.h"
#include "stores/hf/listing.h"
#include "web/delay.h"

#define NOW "Sun, 06 Nov 1994 08:49:37 GMT"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t bytes)
{
    web_arena arena = {0};
    const char *text = web_own(&arena, fuzz_text(data, bytes), free);
    hf_address address;
    if (address_parse(&arena, text, &address, &(th_error){""}) == TH_OK) {
        REQUIRE(web_consists_of(address.repository, WEB_ALPHANUMERIC "-._/"));
        REQUIRE(*address.revision && web_ends_with(text, address.path));
        REQUIRE(!strstr(web_format(&arena, "/%s/%s/", address.repository, address.path), "/../"));
    }
    REQUIRE(!strpbrk(listing_next_query(&arena, text), WEB_BLANKS));
    REQUIRE(web_rate_limit_delay(text) >= 0 && web_retry_after_delay(text, NOW) >= 0);
    web_arena_free(&arena);
    return 0;
}
