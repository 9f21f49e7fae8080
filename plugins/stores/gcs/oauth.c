#include "oauth.h"

#include <string.h>
#include <time.h>

#define EXCHANGE_URL "https://sts.googleapis.com/v1/token"
#define LIFE_SECONDS 3600

const char *oauth_field(web_arena *arena, const char *form, const char *name, const char *value)
{
    return *value ? web_format(arena, "%s%s%s=%s", form, *form ? "&" : "", name,
                               web_escape(arena, value))
                  : form;
}

/* OAuth's error is a code with a description, and that of Google's APIs an object. */
static th_status refuse(const web_call *call, const web_reply *reply, const json_t *answer,
                        const char *source)
{
    /* These may come with any HTTP status, and in either member. */
    static const char *const passing[] = {"internal_failure", "server_error",
                                          "temporarily_unavailable", NULL};
    const char *code = web_json_text(answer, "error");
    const char *cause = web_json_text(answer, "error_description");
    const char *detail = *code ? web_format(call->arena, "%s: %s", code, cause)
                               : web_json_text(json_object_get(answer, "error"), "message");
    th_status status = web_fail_credentials(call, reply, source, detail);
    return web_is_one_of(code, passing) || web_is_one_of(cause, passing) ? TH_RETRY : status;
}

th_status oauth_ask(const web_call *call, const web_request *request, web_credentials *fresh)
{
    web_reply *reply;
    double asked = (double)time(NULL);
    th_status status = web_fetch(call, request, &reply);
    if (status != TH_OK)
        return th_fail(call->error, status, "no credentials from %s: %s", fresh->source,
                       call->error->message);
    const json_t *answer = web_json_parse(call->arena, web_body(reply));
    const json_t *seconds = json_object_get(answer, "expires_in");
    fresh->token =
        web_either(web_json_text(answer, "access_token"), web_json_text(answer, "accessToken"));
    fresh->expires = json_is_number(seconds) ? asked + json_number_value(seconds)
                                             : web_parse_time(web_json_text(answer, "expireTime"));
    web_hide(call, fresh->token);
    return *fresh->token ? TH_OK : refuse(call, reply, answer, fresh->source);
}

th_status oauth_exchange(const web_call *call, const json_t *account, const char *form,
                         web_credentials *fresh)
{
    web_arena *arena = call->arena;
    web_request request = {.method = "POST",
                           .url = web_either(web_json_text(account, "token_url"), EXCHANGE_URL)};
    web_set_body(&request, "application/x-www-form-urlencoded", form);
    const char *client = web_json_text(account, "client_id");
    if (*client) {
        const char *secret = web_json_text(account, "client_secret");
        const char *pair = web_format(arena, "%s:%s", client, secret);
        const char *encoded = web_base64(arena, pair, strlen(pair));
        web_hide(call, secret);
        web_hide(call, encoded);
        web_add_header(&request, "authorization", web_format(arena, "Basic %s", encoded));
    }
    return oauth_ask(call, &request, fresh);
}

th_status oauth_impersonate(const web_call *call, const json_t *account, web_credentials *fresh)
{
    web_arena *arena = call->arena;
    json_int_t seconds = json_integer_value(json_object_get(
        json_object_get(account, "service_account_impersonation"), "token_lifetime_seconds"));
    const char *lifetime = web_format(arena, "%llds", seconds > 0 ? seconds : LIFE_SECONDS);
    web_request request = {.method = "POST",
                           .url = web_json_text(account, "service_account_impersonation_url")};
    web_set_body(&request, "application/json",
                 web_json_format(arena, "{s[s] ss sO*}", "scope", SCOPE_STORAGE, "lifetime",
                                 lifetime, "delegates", json_object_get(account, "delegates")));
    web_add_header(&request, "authorization", web_format(arena, "Bearer %s", fresh->token));
    return oauth_ask(call, &request, fresh);
}
