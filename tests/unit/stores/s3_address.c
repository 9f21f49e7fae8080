/* AWS's own addresses, which no test may send a request to. */
#include "s3/address.h"

#include <setjmp.h>

#include <cmocka.h>

static void keys_have_the_addresses_that_aws_documents(void **state)
{
    (void)state;
    static const struct {
        const char *addressing, *region, *bucket, *key, *url;
    } cases[] = {
        {"auto", "eu-west-1", "data", "a b/c+d",
         "https://data.s3.eu-west-1.amazonaws.com/a%20b/c%2Bd"},
        {"auto", "eu-west-1", "data", "", "https://data.s3.eu-west-1.amazonaws.com/"},
        {"auto", "cn-north-1", "data", "a", "https://data.s3.cn-north-1.amazonaws.com.cn/a"},
        {"auto", "us-east-1", "my.data", "a", "https://s3.us-east-1.amazonaws.com/my.data/a"},
        {"auto", "us-east-1", "Old_Name", "", "https://s3.us-east-1.amazonaws.com/Old_Name"},
        {"path", "us-east-1", "data", "a", "https://s3.us-east-1.amazonaws.com/data/a"},
    };
    web_arena arena = {0};
    for (size_t i = 0; i < TH_COUNT(cases); i++)
        assert_string_equal(
            address_of_key(&arena,
                           &(address_rules){.endpoint = "", .addressing = cases[i].addressing},
                           cases[i].region, cases[i].bucket, cases[i].key),
            cases[i].url);
    web_arena_free(&arena);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(keys_have_the_addresses_that_aws_documents)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
