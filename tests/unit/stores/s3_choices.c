/* Prints the region and the URLs that the s3 store would use in this environment, and sends
 * nothing: no test may contact AWS. test_aws_settings.py compares them with botocore's. */
#include "s3/settings.h"

#include <stdio.h>

static uint32_t count(const th_options *options, const char *name)
{
    (void)options;
    return web_equal(name, "addressing");
}

static const char *text(const th_options *options, const char *name, uint32_t item)
{
    (void)item;
    return count(options, name) ? "auto" : NULL;
}

int main(void)
{
    const th_options defaults = {.size = sizeof defaults, .count = count, .text = text};
    web_client client = {.section = "[store.s3]", .ca_bundle = ""};
    s3_settings settings;
    th_error error;
    if (settings_read(&settings, &client, &defaults, &error) == TH_OK)
        printf("%s %s %s\n", settings.region,
               address_of_key(&client.arena, &settings.address, settings.region, "bucket", "key"),
               settings.sts_endpoint);
    else
        printf("refused: %s\n", error.message);
    web_arena_free(&client.arena);
    return 0;
}
