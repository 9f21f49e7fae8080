/* The settings' key or SAS; else a token, from the sources of Azure's SDKs and in their order. */
#include "credentials.h"

#include "store.h"
#include "web/command.h"
#include "web/json.h"
#include "web/machine.h"
#include "web/redirect.h"

#include <string.h>
#include <time.h>
#include <unistd.h>

#define RESOURCE "https://storage.azure.com"

/* The services write a number as a number or as text. 0 where it is neither. */
static double seconds_in(const json_t *answer, const char *name)
{
    uint64_t count;
    const char *rest = web_parse_count(web_json_text(answer, name), &count);
    return rest && !*rest ? (double)count : json_number_value(json_object_get(answer, name));
}

static void take_token(const json_t *answer, const char *name, web_credentials *fresh)
{
    double left = seconds_in(answer, "expires_in");
    fresh->token = web_json_text(answer, name);
    fresh->expires = seconds_in(answer, "expires_on");
    if (fresh->expires == 0 && left > 0)
        fresh->expires = (double)time(NULL) + left;
}

static th_status ask_for_token(const web_call *call, const web_request *request,
                               web_credentials *fresh)
{
    web_reply *reply;
    th_status status = web_fetch(call, request, &reply);
    if (status != TH_OK)
        return th_fail(call->error, status, "no credentials from %s: %s", fresh->source,
                       call->error->message);
    const json_t *answer = web_json_parse(call->arena, web_body(reply));
    take_token(answer, "access_token", fresh);
    if (*fresh->token)
        return TH_OK;
    status = web_fail_credentials(call, reply, fresh->source,
                                  web_json_text(answer, "error_description"));
    /* The metadata service answers so while it is being updated. */
    return request->local && (web_status(reply) == 404 || web_status(reply) == 410) ? TH_RETRY
                                                                                    : status;
}

/* `proof` is the part of the form that shows who the application is. */
static th_status from_entra(const web_call *call, const char *proof, web_credentials *fresh)
{
    web_arena *arena = call->arena;
    const char *tenant = web_variable("AZURE_TENANT_ID"), *client = web_variable("AZURE_CLIENT_ID");
    if (!*tenant || !*client)
        return th_fail(call->error, TH_INVALID, "%s needs AZURE_TENANT_ID and AZURE_CLIENT_ID",
                       fresh->source);
    const char *authority =
        web_either(web_variable("AZURE_AUTHORITY_HOST"), "login.microsoftonline.com");
    if (!strstr(authority, "://"))
        authority = web_format(arena, "https://%s", authority);
    TH_TRY(web_check_endpoint(arena, "AZURE_AUTHORITY_HOST", &authority, call->error));
    web_request request = {
        .method = "POST",
        .url = web_format(arena, "%s/%s/oauth2/v2.0/token", authority, web_escape(arena, tenant))};
    web_set_body(&request, "application/x-www-form-urlencoded",
                 web_format(arena, "grant_type=client_credentials&client_id=%s&scope=%s&%s",
                            web_escape(arena, client), web_escape(arena, RESOURCE "/.default"),
                            proof));
    return ask_for_token(call, &request, fresh);
}

static th_status from_client_secret(const web_call *call, const char *secret,
                                    web_credentials *fresh)
{
    web_hide(call, secret);
    fresh->source = "the service principal of AZURE_CLIENT_SECRET";
    return from_entra(
        call, web_format(call->arena, "client_secret=%s", web_escape(call->arena, secret)), fresh);
}

/* Kubernetes renews the file, so it is read each time. */
static th_status from_workload_identity(const web_call *call, const char *path,
                                        web_credentials *fresh)
{
    web_arena *arena = call->arena;
    const char *assertion;
    TH_TRY(web_read_file(arena, path, &assertion, call->error));
    web_hide(call, assertion);
    fresh->source = "the workload identity";
    return from_entra(
        call,
        web_format(arena, "client_assertion_type=%s&client_assertion=%s",
                   web_escape(arena, "urn:ietf:params:oauth:client-assertion-type:jwt-bearer"),
                   web_escape(arena, assertion)),
        fresh);
}

typedef struct identity_service {
    const char *url;
    const char *version;
    const char *client_parameter;
    web_header secret;    /* its value is "" where there is none */
    const char *metadata; /* the value of that header */
} identity_service;

/* App Service and Container Apps name theirs in variables, and Azure Machine Learning in others.
 * A virtual machine has the metadata service; elsewhere the `url` is "", unless `anywhere`. */
static identity_service find_identity_service(const web_call *call, bool anywhere)
{
    const identity_service named[] = {
        {web_variable("IDENTITY_ENDPOINT"),
         "2019-08-01",
         "client_id",
         {"x-identity-header", web_variable("IDENTITY_HEADER")},
         "true"},
        {web_variable("MSI_ENDPOINT"),
         "2017-09-01",
         "clientid",
         {"secret", web_variable("MSI_SECRET")},
         ""},
    };
    for (size_t i = 0; i < TH_COUNT(named); i++)
        if (*named[i].url && *named[i].secret.value) {
            web_hide(call, named[i].secret.value);
            return named[i];
        }
    if (!anywhere && web_machine_cloud(call->arena) != WEB_CLOUD_AZURE)
        return (identity_service){.url = ""};
    const char *host =
        web_either(web_variable("AZURE_POD_IDENTITY_AUTHORITY_HOST"), "http://169.254.169.254");
    const char *url = web_format(call->arena, "%s%smetadata/identity/oauth2/token", host,
                                 web_ends_with(host, "/") ? "" : "/");
    return (identity_service){url, "2018-02-01", "client_id", {"", ""}, "true"};
}

static th_status from_managed_identity(const web_call *call, const identity_service *service,
                                       web_credentials *fresh)
{
    web_arena *arena = call->arena;
    const char *client = web_escape(arena, web_variable("AZURE_CLIENT_ID"));
    const char *choice =
        *client ? web_format(arena, "&%s=%s", service->client_parameter, client) : "";
    web_request request = {.method = "GET",
                           .url = web_format(arena, "%s?api-version=%s&resource=%s%s", service->url,
                                             service->version, web_escape(arena, RESOURCE), choice),
                           .local = true};
    web_add_header(&request, service->secret.name, service->secret.value);
    web_add_header(&request, "metadata", service->metadata);
    fresh->source = "the managed identity";
    return ask_for_token(call, &request, fresh);
}

static bool has_login(web_arena *arena)
{
    const char *folder = web_either(web_variable("AZURE_CONFIG_DIR"),
                                    web_format(arena, "%s/.azure", web_variable("HOME")));
    return access(web_format(arena, "%s/azureProfile.json", folder), F_OK) == 0;
}

static th_status from_login(const web_call *call, web_credentials *fresh)
{
    static const char *const command[] = {"az",   "account",    "get-access-token", "--output",
                                          "json", "--resource", RESOURCE,           NULL};
    const char *output;
    th_status status = web_run_command(call, command, &output);
    if (status != TH_OK)
        return th_fail(call->error, status,
                       "no credentials: `az account get-access-token` %s; run `az login`",
                       call->error->message);
    fresh->source = "the user of `az login`";
    take_token(web_json_parse(call->arena, output), "accessToken", fresh);
    return *fresh->token ? TH_OK
                         : th_fail(call->error, TH_DENIED,
                                   "no credentials: `az account get-access-token` prints no token");
}

static th_status from_settings(const web_call *call, const azure_account *account,
                               web_credentials *fresh)
{
    fresh->id = *account->key ? CREDENTIALS_KEY : CREDENTIALS_SAS;
    fresh->secret = web_either(account->key, web_mend_url(call->arena, account->sas));
    fresh->source =
        web_format(call->arena, "the %s in %s", *account->key ? "key" : "SAS", account->source);
    if (*account->key)
        return TH_OK;
    if (!strstr(web_format(call->arena, "&%s", account->sas), "&sig=") ||
        strpbrk(account->sas, "?#"))
        return th_fail(call->error, TH_INVALID,
                       "%s must be a URL's query alone, with its sig=", fresh->source);
    web_hide_url_parts(call, web_format(call->arena, "%s/?%s", account->endpoint, fresh->secret));
    return TH_OK;
}

/* A machine may have no identity, while its user has logged in. */
static th_status from_machine(const web_call *call, bool is_local, web_credentials *fresh)
{
    const identity_service service =
        is_local ? (identity_service){.url = ""} : find_identity_service(call, false);
    th_status status = *service.url ? from_managed_identity(call, &service, fresh) : TH_DENIED;
    if (status != TH_DENIED)
        return status;
    if (has_login(call->arena))
        return from_login(call, fresh);
    return th_fail(
        call->error, TH_DENIED,
        "%s; set AZURE_STORAGE_KEY, AZURE_STORAGE_SAS_TOKEN or AZURE_STORAGE_CONNECTION_STRING, "
        "run `az login`, or for public data set credentials = anonymous in %s",
        *service.url ? call->error->message : "no credentials", call->client->section);
}

th_status credentials_obtain(const web_call *call, web_credentials *fresh)
{
    const azure_store *store = store_of(call);
    const char *choice = web_option(store->options, "credentials");
    const char *secret = web_variable("AZURE_CLIENT_SECRET");
    const char *token_file = web_variable("AZURE_FEDERATED_TOKEN_FILE");
    if (web_equal(choice, "anonymous")) {
        fresh->source = "anonymous users";
        return TH_OK;
    }
    if (web_equal(choice, "instance")) {
        const identity_service service = find_identity_service(call, true);
        return from_managed_identity(call, &service, fresh);
    }
    if (*store->account.key || *store->account.sas)
        return from_settings(call, &store->account, fresh);
    if (*secret)
        return from_client_secret(call, secret, fresh);
    if (*token_file)
        return from_workload_identity(call, token_file, fresh);
    return from_machine(call, web_equal(choice, "local"), fresh);
}
