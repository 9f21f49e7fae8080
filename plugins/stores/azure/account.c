#include "account.h"

#include "web/client.h"

#include <string.h>
#include <strings.h>

#define CONNECTION_VARIABLE "AZURE_STORAGE_CONNECTION_STRING"
#define PUBLIC_SUFFIX "core.windows.net"

static const char *trimmed(web_arena *arena, const char *text)
{
    return web_trim(arena, text, strlen(text));
}

static const char *field(web_arena *arena, const char *text, const char *name)
{
    const char *found = "";
    for (size_t bytes; *text; text += bytes + (text[bytes] == ';')) {
        bytes = strcspn(text, ";");
        size_t name_bytes = strcspn(text, "=;");
        if (name_bytes < bytes && strcasecmp(web_trim(arena, text, name_bytes), name) == 0)
            found = web_trim(arena, text + name_bytes + 1, bytes - name_bytes - 1);
    }
    return found;
}

/* An emulator has the account as its path, and Azure as the host's first label. */
static const char *name_in_endpoint(web_arena *arena, const char *endpoint)
{
    const char *path = web_url_part(arena, endpoint, CURLUPART_PATH);
    const char *start = strlen(path) > 1 ? path + 1 : web_url_part(arena, endpoint, CURLUPART_HOST);
    return web_copy(arena, start, strcspn(start, "./"));
}

/* Gives the account a name or an endpoint, from the other. */
static th_status complete(web_arena *arena, azure_account *account, const char *protocol,
                          const char *suffix, th_error *error)
{
    if (!*account->name) {
        account->name = name_in_endpoint(arena, account->endpoint);
        return TH_OK;
    }
    if (!web_consists_of(account->name, "abcdefghijklmnopqrstuvwxyz0123456789"))
        return th_fail(error, TH_INVALID,
                       "a storage account's name has only lower-case letters and digits; a URL "
                       "belongs in `endpoint`");
    if (!*account->endpoint)
        account->endpoint = web_format(arena, "%s://%s.blob.%s", web_either(protocol, "https"),
                                       account->name, web_either(suffix, PUBLIC_SUFFIX));
    return TH_OK;
}

static const char *without_mark(const char *sas)
{
    return sas + (*sas == '?');
}

th_status account_parse(web_arena *arena, const char *text, const char *source,
                        azure_account *account, th_error *error)
{
    *account = (azure_account){field(arena, text, "AccountName"),
                               field(arena, text, "BlobEndpoint"), field(arena, text, "AccountKey"),
                               without_mark(field(arena, text, "SharedAccessSignature")), source};
    if (!*account->name && !*account->endpoint)
        return th_fail(error, TH_INVALID,
                       "%s has neither AccountName= nor BlobEndpoint=; give the account's whole "
                       "connection string",
                       source);
    TH_TRY(complete(arena, account, field(arena, text, "DefaultEndpointsProtocol"),
                    field(arena, text, "EndpointSuffix"), error));
    return web_check_endpoint(arena, web_format(arena, "the endpoint in %s", source),
                              &account->endpoint, error);
}

static azure_account from_variables(web_arena *arena)
{
    const char *key = trimmed(arena, web_variable("AZURE_STORAGE_KEY"));
    return (azure_account){trimmed(arena, web_variable("AZURE_STORAGE_ACCOUNT")), "", key,
                           without_mark(trimmed(arena, web_variable("AZURE_STORAGE_SAS_TOKEN"))),
                           *key ? "AZURE_STORAGE_KEY" : "AZURE_STORAGE_SAS_TOKEN"};
}

/* What is set for another account than the option's does not count, so its secret stays at home. */
static bool serves(const azure_account *account, const char *wanted)
{
    return !*wanted || !*account->name || web_equal(account->name, wanted);
}

th_status account_find(web_arena *arena, const th_options *options, azure_account *account,
                       th_error *error)
{
    const char *name = web_option(options, "account");
    const char *own = web_option(options, "connection_string");
    const char *text = web_either(own, trimmed(arena, web_variable(CONNECTION_VARIABLE)));
    if (*text)
        TH_TRY(account_parse(arena, text, *own ? "connection_string" : CONNECTION_VARIABLE, account,
                             error));
    if (*own && !serves(account, name))
        return th_fail(error, TH_INVALID, "connection_string is not of the account \"%s\"", name);
    if (!*text || !serves(account, name))
        *account = from_variables(arena);
    if (!serves(account, name))
        *account = (azure_account){"", "", "", "", ""};

    account->name = web_either(name, account->name);
    account->endpoint = web_either(web_option(options, "endpoint"), account->endpoint);
    if (!*account->name && !*account->endpoint)
        return th_fail(error, TH_INVALID,
                       "no storage account is named; set `account`, AZURE_STORAGE_ACCOUNT "
                       "or " CONNECTION_VARIABLE);
    TH_TRY(complete(arena, account, "", "", error));
    return web_check_endpoint(arena, "endpoint", &account->endpoint, error);
}
