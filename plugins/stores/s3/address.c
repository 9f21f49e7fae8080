#include "address.h"

#include <string.h>

/* A bucket's name with a dot would not match the endpoint's wildcard certificate. */
#define HOST_LABEL "abcdefghijklmnopqrstuvwxyz0123456789-"

/* The first whose prefix the region has. */
static const struct partition {
    const char *prefix, *domain, *dual_stack_domain;
} partitions[] = {
    {"cn-", "amazonaws.com.cn", "api.amazonwebservices.com.cn"},
    {"eusc-", "amazonaws.eu", "api.amazonwebservices.eu"},
    {"us-iso-", "c2s.ic.gov", "api.aws.ic.gov"},
    {"us-isob-", "sc2s.sgov.gov", "api.aws.scloud"},
    {"us-isof-", "csp.hci.ic.gov", "api.aws.hci.ic.gov"},
    {"eu-isoe-", "cloud.adc-e.uk", "api.cloud-aws.adc-e.uk"},
    {"", "amazonaws.com", "api.aws"},
};

static const struct partition *partition_of(const char *region)
{
    const struct partition *found = partitions;
    while (!web_starts_with(region, found->prefix))
        found++;
    return found;
}

const char *address_of_sts(web_arena *arena, address_variant variant, const char *region)
{
    const struct partition *home = partition_of(region);
    bool is_fips_anyway = web_starts_with(region, "us-gov-") && !variant.dual_stack;
    return web_format(arena, "https://sts%s.%s.%s", variant.fips && !is_fips_anyway ? "-fips" : "",
                      region, variant.dual_stack ? home->dual_stack_domain : home->domain);
}

static const char *address_of_s3(web_arena *arena, address_variant variant, const char *region)
{
    return web_format(arena, "https://s3%s%s.%s.%s", variant.fips ? "-fips" : "",
                      variant.dual_stack ? ".dualstack" : "", region, partition_of(region)->domain);
}

const char *address_of_key(web_arena *arena, const address_rules *rules, const char *region,
                           const char *bucket, const char *key)
{
    bool virtual_host = web_equal(rules->addressing, "auto")
                            ? !*rules->endpoint
                            : web_equal(rules->addressing, "virtual");
    const char *endpoint =
        web_either(rules->endpoint, address_of_s3(arena, rules->variant, region));
    const char *path = web_escape_except(arena, key, "/");
    const char *host = strstr(endpoint, "://");
    if (host && virtual_host && web_consists_of(bucket, HOST_LABEL))
        return web_format(arena, "%.*s://%s.%s/%s", (int)(host - endpoint), endpoint, bucket,
                          host + 3, path);
    return web_format(arena, "%s/%s%s%s", endpoint, web_escape(arena, bucket), *key ? "/" : "",
                      path);
}
