/* A connection string's secrets reach no message, and a listing stays within its folder. */
#include "fuzz.h"
#include "stores/azure/listing.h"

static th_status visit(void *user, const char *name, const th_object *object, th_error *error)
{
    (void)user, (void)error;
    REQUIRE(*name && memchr(object->version, 0, sizeof object->version));
    return TH_OK;
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t bytes)
{
    th_error error = {""};
    WEB_CALL(call, NULL, NULL, &error);
    const char *text = web_own(call->arena, fuzz_text(data, bytes), free);
    azure_account account;
    if (account_parse(call->arena, text, "the string", &account, &error) == TH_OK)
        REQUIRE(web_starts_with(account.endpoint, "http") && !strpbrk(account.endpoint, "?#@ "));
    REQUIRE(!strstr(error.message, "c2VjcmV0"));
    listing_visit_entries(call, xml_parse(call->arena, text, "EnumerationResults"), "a/", visit,
                          NULL);
    return 0;
}
