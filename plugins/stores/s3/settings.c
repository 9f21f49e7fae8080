#include "settings.h"

#include "profile.h"

typedef struct sources {
    web_client *client;
    const th_options *options;
    profile chosen;
} sources;

bool settings_is_region(const char *text)
{
    return *text && web_consists_of(text, WEB_ALPHANUMERIC "-_");
}

/* Sets "" where nothing names one. `service` is in upper case. */
static th_status find_endpoint(const sources *from, const char *option, const char *service,
                               const char **endpoint, th_error *error)
{
    web_arena *arena = &from->client->arena;
    *endpoint = web_option(from->options, option);
    if (**endpoint)
        return web_check_endpoint(arena, web_format(arena, "%s %s", from->client->section, option),
                                  endpoint, error);
    if (web_is_true(profile_setting(&from->chosen, "AWS_IGNORE_CONFIGURED_ENDPOINT_URLS")))
        return TH_OK;
    const char *variable = web_format(arena, "AWS_ENDPOINT_URL_%s", service);
    if (!*web_variable(variable))
        variable = "AWS_ENDPOINT_URL";
    *endpoint = web_variable(variable);
    if (**endpoint)
        return web_check_endpoint(arena, variable, endpoint, error);
    profile services;
    TH_TRY(profile_load_services(arena, &from->chosen, &services, error));
    *endpoint = web_either(profile_value(&services, web_format(arena, "%s.endpoint_url", service)),
                           profile_value(&from->chosen, "endpoint_url"));
    return **endpoint ? web_check_endpoint(arena, "the profile's endpoint_url", endpoint, error)
                      : TH_OK;
}

static th_status find_addresses(const sources *from, s3_settings *settings, th_error *error)
{
    const profile *chosen = &from->chosen;
    address_rules *rules = &settings->address;
    TH_TRY(find_endpoint(from, "endpoint", "S3", &rules->endpoint, error));
    TH_TRY(find_endpoint(from, "sts_endpoint", "STS", &settings->sts_endpoint, error));
    rules->variant =
        (address_variant){web_is_true(profile_setting(chosen, "AWS_USE_FIPS_ENDPOINT")),
                          web_is_true(profile_setting(chosen, "AWS_USE_DUALSTACK_ENDPOINT"))};
    if (!*settings->sts_endpoint)
        settings->sts_endpoint =
            address_of_sts(&from->client->arena, rules->variant, settings->region);
    rules->variant.dual_stack |= web_is_true(profile_value(chosen, "s3.use_dualstack_endpoint"));
    rules->addressing = web_option(from->options, "addressing");
    if (web_equal(rules->addressing, "auto"))
        rules->addressing = web_either(profile_value(chosen, "s3.addressing_style"), "auto");
    return TH_OK;
}

static th_status find_region(const sources *from, s3_settings *settings, th_error *error)
{
    const char *variable =
        web_either(web_variable("AWS_REGION"), web_variable("AWS_DEFAULT_REGION"));
    settings->region = web_either(web_either(web_option(from->options, "region"), variable),
                                  web_either(profile_value(&from->chosen, "region"), "us-east-1"));
    if (!settings_is_region(settings->region))
        return th_fail(error, TH_INVALID,
                       "\"%s\" is not a region's name, such as us-east-1; set region in %s",
                       settings->region, from->client->section);
    return TH_OK;
}

static th_status find_encryption(const sources *from, s3_settings *settings, th_error *error)
{
    settings->kms_key = web_option(from->options, "sse_kms_key_id");
    settings->encryption =
        web_either(web_option(from->options, "sse"), *settings->kms_key ? "aws:kms" : "");
    if (*settings->kms_key && !web_starts_with(settings->encryption, "aws:kms"))
        return th_fail(error, TH_INVALID,
                       "sse = %s takes no sse_kms_key_id; in %s set sse = aws:kms",
                       settings->encryption, from->client->section);
    return TH_OK;
}

th_status settings_read(s3_settings *settings, web_client *client, const th_options *options,
                        th_error *error)
{
    const char *variable =
        *web_variable("AWS_DEFAULT_PROFILE") ? "AWS_DEFAULT_PROFILE" : "AWS_PROFILE";
    const char *named = web_either(web_option(options, "profile"), web_variable(variable));
    settings->profile = web_either(named, "default");
    sources from = {.client = client, .options = options};
    TH_TRY(profile_load(&client->arena, settings->profile, &from.chosen, error));
    if (*named && !from.chosen.exists)
        return th_fail(error, TH_INVALID,
                       "~/.aws/config and ~/.aws/credentials have no profile \"%s\"; check profile "
                       "in %s, and %s",
                       named, client->section, variable);

    TH_TRY(find_region(&from, settings, error));
    TH_TRY(find_addresses(&from, settings, error));
    TH_TRY(find_encryption(&from, settings, error));
    if (!th_option_is_set(options, "ca_bundle"))
        client->ca_bundle =
            web_either(profile_setting(&from.chosen, "AWS_CA_BUNDLE"), client->ca_bundle);
    return web_arena_check(&client->arena, error);
}
