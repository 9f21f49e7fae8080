#include "credentials.h"

#include "aws/instance.h"
#include "issuers.h"
#include "profile.h"
#include "store.h"

#define LONGEST_ROLE_CHAIN 8

static th_status from_environment(const web_call *call, web_credentials *fresh)
{
    fresh->id = web_variable("AWS_ACCESS_KEY_ID");
    fresh->secret = web_variable("AWS_SECRET_ACCESS_KEY");
    fresh->token =
        web_either(web_variable("AWS_SESSION_TOKEN"), web_variable("AWS_SECURITY_TOKEN"));
    fresh->source = "AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY";
    if (!*fresh->id || !*fresh->secret)
        return th_fail(call->error, TH_DENIED, "set both %s", fresh->source);
    return TH_OK;
}

static th_status from_keys(const web_call *call, const profile *settings, web_credentials *fresh)
{
    fresh->id = profile_value(settings, "aws_access_key_id");
    fresh->secret = profile_value(settings, "aws_secret_access_key");
    fresh->token = profile_value(settings, "aws_session_token");
    fresh->source = web_format(call->arena, "the profile \"%s\"", settings->name);
    if (!*fresh->id || !*fresh->secret)
        return th_fail(call->error, TH_DENIED,
                       "%s needs both aws_access_key_id and aws_secret_access_key", fresh->source);
    return TH_OK;
}

static bool has(const profile *settings, const char *key)
{
    return *profile_value(settings, key) != 0;
}

static bool uses_single_sign_on(const profile *settings)
{
    return has(settings, "sso_account_id") || has(settings, "sso_role_name");
}

static bool has_credentials(const profile *settings)
{
    return has(settings, "role_arn") || has(settings, "aws_access_key_id") ||
           has(settings, "credential_process") || has(settings, "login_session") ||
           uses_single_sign_on(settings);
}

static bool may_ask_metadata(const web_call *call)
{
    return web_equal(web_option(store_of(call)->options, "credentials"), "auto") &&
           aws_is_on_instance(call->arena);
}

/* Whatever the profile has but a role. */
static th_status from_own(const web_call *call, const profile *settings, web_credentials *fresh)
{
    if (uses_single_sign_on(settings))
        return issuer_log_in(call, settings->name, "aws sso login", fresh);
    if (profile_has_in_credentials(settings, "aws_access_key_id"))
        return from_keys(call, settings, fresh);
    if (has(settings, "login_session"))
        return issuer_log_in(call, settings->name, "aws login", fresh);
    if (has(settings, "credential_process"))
        return issuer_process(call, profile_value(settings, "credential_process"), fresh);
    return from_keys(call, settings, fresh);
}

static th_status from_profile(const web_call *call, const profile *settings, int depth,
                              web_credentials *fresh);

/* The credentials with which the profile's role is assumed. */
static th_status from_role_source(const web_call *call, const profile *settings, int depth,
                                  web_credentials *fresh)
{
    const char *source = profile_value(settings, "credential_source");
    const char *name = profile_value(settings, "source_profile");
    if (web_equal(source, "Environment"))
        return from_environment(call, fresh);
    if (web_equal(source, "EcsContainer"))
        return issuer_container(call, fresh);
    if (web_equal(source, "Ec2InstanceMetadata") && may_ask_metadata(call))
        return issuer_instance(call, settings, fresh);
    if (web_equal(source, "Ec2InstanceMetadata"))
        return th_fail(call->error, TH_DENIED,
                       "the profile \"%s\" starts from the machine's role; set credentials = "
                       "instance and profile = %s in %s",
                       settings->name, store_of(call)->settings.profile, call->client->section);
    if (!*name || depth == LONGEST_ROLE_CHAIN)
        return th_fail(call->error, TH_INVALID,
                       "the profile \"%s\" has a role_arn, but no source_profile that leads to "
                       "credentials",
                       settings->name);
    profile parent;
    TH_TRY(profile_load(call->arena, name, &parent, call->error));
    return has(&parent, "aws_access_key_id") ? from_own(call, &parent, fresh)
                                             : from_profile(call, &parent, depth + 1, fresh);
}

static role role_of(const profile *settings)
{
    return (role){.arn = profile_value(settings, "role_arn"),
                  .session_name = profile_value(settings, "role_session_name"),
                  .external_id = profile_value(settings, "external_id"),
                  .seconds = profile_value(settings, "duration_seconds")};
}

static th_status from_profile(const web_call *call, const profile *settings, int depth,
                              web_credentials *fresh)
{
    role wanted = role_of(settings);
    const char *token_file = profile_value(settings, "web_identity_token_file");
    if (*wanted.arn && *token_file)
        return issuer_web_identity(call, &wanted, token_file, fresh);
    if (*wanted.arn) {
        TH_TRY(from_role_source(call, settings, depth, fresh));
        return issuer_assume_role(call, &wanted, fresh);
    }
    return from_own(call, settings, fresh);
}

/* The machine's role, or a role that the profile in the options assumes from it. */
static th_status from_machine(const web_call *call, const profile *settings, web_credentials *fresh)
{
    TH_TRY(issuer_has_container() ? issuer_container(call, fresh)
                                  : issuer_instance(call, settings, fresh));
    if (!th_option_is_set(store_of(call)->options, "profile") ||
        !web_equal(profile_value(settings, "credential_source"), "Ec2InstanceMetadata"))
        return TH_OK;
    role wanted = role_of(settings);
    return issuer_assume_role(call, &wanted, fresh);
}

/* The last resort, so its failure comes with the other ways. */
static th_status from_instance_if_any(const web_call *call, const profile *settings,
                                      web_credentials *fresh)
{
    bool asks = may_ask_metadata(call);
    th_status status = asks ? issuer_instance(call, settings, fresh)
                            : th_fail(call->error, TH_DENIED, "no credentials");
    if (status != TH_DENIED)
        return status;
    return th_fail(call->error, status,
                   "%s; set AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY, or in %s name a profile, "
                   "or set %scredentials = anonymous for public data",
                   call->error->message, call->client->section,
                   asks ? "" : "credentials = instance for the machine's role or ");
}

static th_status from_first_source(const web_call *call, const profile *settings,
                                   web_credentials *fresh)
{
    if (th_option_is_set(store_of(call)->options, "profile") && has_credentials(settings))
        return from_profile(call, settings, 0, fresh);
    if (*web_variable("AWS_ACCESS_KEY_ID"))
        return from_environment(call, fresh);
    if (has(settings, "role_arn") && !has(settings, "web_identity_token_file"))
        return from_profile(call, settings, 0, fresh);
    const char *token_file = profile_setting(settings, "AWS_WEB_IDENTITY_TOKEN_FILE");
    role wanted = {profile_setting(settings, "AWS_ROLE_ARN"),
                   profile_setting(settings, "AWS_ROLE_SESSION_NAME"), "",
                   profile_value(settings, "duration_seconds")};
    if (*token_file && *wanted.arn)
        return issuer_web_identity(call, &wanted, token_file, fresh);
    if (has_credentials(settings))
        return from_own(call, settings, fresh);
    if (issuer_has_container())
        return issuer_container(call, fresh);
    return from_instance_if_any(call, settings, fresh);
}

th_status credentials_obtain(const web_call *call, web_credentials *fresh)
{
    const s3_store *store = store_of(call);
    const char *choice = web_option(store->options, "credentials");
    if (web_equal(choice, "anonymous")) {
        fresh->source = "credentials = anonymous";
        return TH_OK;
    }
    profile settings; /* read anew, for other programs rotate the keys in these files */
    TH_TRY(profile_load(call->arena, store->settings.profile, &settings, call->error));
    return web_equal(choice, "instance") ? from_machine(call, &settings, fresh)
                                         : from_first_source(call, &settings, fresh);
}
