#include "exchange.h"

#include "web/json.h"

#include <string.h>

static bool is_of_hub(const web_call *call, const char *url)
{
    static const CURLUPart of_origin[] = {CURLUPART_SCHEME, CURLUPART_HOST, CURLUPART_PORT};
    bool same = true;
    for (size_t i = 0; i < TH_COUNT(of_origin); i++)
        same &= web_equal(web_url_part(call->arena, url, of_origin[i]),
                          web_url_part(call->arena, store_of(call)->endpoint, of_origin[i]));
    return same;
}

static th_status open_once(const web_call *call, exchange *operation)
{
    web_request request = operation->request;
    const char *token = operation->credentials.token;
    web_add_header(&request, "accept-encoding", "identity");
    if (*token && is_of_hub(call, request.url))
        web_add_header(&request, "authorization", web_format(call->arena, "Bearer %s", token));
    return web_open(call, &request, &operation->reply);
}

/* The user may have logged in anew since the token was read. */
static th_status open_with_token(const web_call *call, exchange *operation)
{
    TH_TRY(open_once(call, operation));
    bool changed = false;
    if (web_status(operation->reply) == 401)
        TH_TRY(web_refresher_replace(&store_of(call)->refresher, call, &operation->credentials,
                                     &changed));
    return changed ? open_once(call, operation) : TH_OK;
}

th_status exchange_open(const web_call *call, exchange *operation, const char *url)
{
    web_request *request = &operation->request;
    request->url = url;
    operation->linked_version = operation->linked_size = "";
    TH_TRY(web_refresher_get(&store_of(call)->refresher, call, &operation->credentials));
    for (int hops = 0;; hops++) {
        TH_TRY(open_with_token(call, operation));
        const web_reply *reply = operation->reply;
        operation->linked_version =
            web_either(operation->linked_version, web_header_value(reply, "x-linked-etag"));
        operation->linked_size =
            web_either(operation->linked_size, web_header_value(reply, "x-linked-size"));
        if (!web_is_redirect(reply))
            return TH_OK;
        TH_TRY(web_redirect_target(call, request->url, reply, hops, &request->url));
        if (web_equal(request->method, "HEAD") && *operation->linked_version &&
            *operation->linked_size)
            return TH_OK;
    }
}

const char *exchange_error_code(const exchange *operation)
{
    return web_header_value(operation->reply, "x-error-code");
}

/* A mirror may give no code. A bare 404 from where a redirect led is no word of the Hub's. */
bool exchange_lacks_entry(const exchange *operation)
{
    const char *code = exchange_error_code(operation);
    return web_status(operation->reply) == 404 && !*operation->linked_version &&
           (!*code || web_equal(code, "EntryNotFound"));
}

static const char *remedy_for_access(const web_call *call, const exchange *operation)
{
    const char *repository = operation->address.repository;
    const char *step =
        *operation->credentials.token
            ? web_format(call->arena, "give a token that may read it, in place of that in %s",
                         operation->credentials.source)
            : "set HF_TOKEN or run `hf auth login`";
    if (web_equal(exchange_error_code(operation), "GatedRepo"))
        return web_format(call->arena, "the repository is gated: ask for access at %s/%s, and %s",
                          store_of(call)->endpoint, repository, step);
    return web_format(
        call->arena, "the repository %s does not exist, or is private; check its name%s, or %s",
        repository, operation->address.is_model ? " (a data set's begins with hf://datasets/)" : "",
        step);
}

static const char *remedy_for_revision(const web_call *call, const exchange *operation)
{
    const char *revision = operation->address.revision;
    if (*operation->commit && !web_equal(operation->commit, revision))
        return web_format(call->arena,
                          "the repository has lost the commit %s, at which %s was pinned; name "
                          "another with @COMMIT",
                          operation->commit, revision);
    return web_format(call->arena, "the repository has no branch, tag or commit \"%s\"", revision);
}

th_status exchange_refuse(const web_call *call, const exchange *operation)
{
    const web_reply *reply = operation->reply;
    const char *code = exchange_error_code(operation);
    const char *detail = web_either(
        web_header_value(reply, "x-error-message"),
        web_either(web_json_text(web_json_parse(call->arena, web_body(reply)), "error"), code));
    const int status = web_status(reply);
    web_hide_url_parts(call, operation->request.url);
    if (!is_of_hub(call, operation->request.url))
        return web_fail(call, reply, detail,
                        web_classify(reply) == TH_RETRY
                            ? ""
                            : "the Hub keeps the file there; check any proxy on the way");
    if (web_equal(code, "RevisionNotFound"))
        return th_fail(call->error, TH_INVALID, "%s; %s", web_describe(call, reply, detail),
                       remedy_for_revision(call, operation));
    if (status == 401 && strcasestr(detail, "Invalid credentials") && *operation->credentials.token)
        return web_fail(call, reply, detail,
                        web_format(call->arena,
                                   "the token in %s is wrong or has expired; replace or remove it",
                                   operation->credentials.source));
    if (status == 401 || status == 404 || web_equal(code, "GatedRepo"))
        return th_fail(call->error, TH_DENIED, "%s; %s", web_describe(call, reply, detail),
                       remedy_for_access(call, operation));
    if (status == 429 && !*operation->credentials.token)
        return web_fail(call, reply, detail,
                        "with a token in HF_TOKEN the Hub allows more requests");
    return web_fail(call, reply, detail,
                    status == 403 ? "check what the token may read, and any proxy on the way" : "");
}
