#include "fetch.h"

#include <string.h>
#include <strings.h>

static th_status check_redirect(const web_call *call, const char *from, const web_reply *reply)
{
    const char *to = web_location(reply);
    const char *path = web_url_part(call->arena, from, CURLUPART_PATH);
    if (web_equal(web_url_part(call->arena, to, CURLUPART_PATH),
                  web_format(call->arena, "%s/", path)) &&
        web_starts_with(to, web_origin(reply)))
        return th_fail(call->error, TH_NOT_FOUND, "is a folder, not an object");
    return call->request->permit(call->request, to, call->error);
}

/* Leaves `url` at the last one asked. */
static th_status follow(const web_call *call, web_request *request, web_reply **reply)
{
    for (int hops = 0;; hops++) {
        TH_TRY(web_open(call, request, reply));
        if (!web_is_redirect(*reply))
            return TH_OK;
        const char *from = request->url;
        TH_TRY(web_redirect_target(call, from, *reply, hops, &request->url));
        TH_TRY(check_redirect(call, from, *reply));
    }
}

static const char *remedy_for_denial(const web_call *call, const char *url)
{
    if (*web_url_part(call->arena, url, CURLUPART_QUERY))
        return "check the URL's credentials; a presigned URL may have expired";
    if (*web_url_part(call->arena, url, CURLUPART_USER))
        return "check the URL's credentials";
    return "check the file's name; if it is not public, give a presigned URL, or user:password@ "
           "before the host";
}

static th_status refuse(const web_call *call, const char *url, const web_reply *reply)
{
    if (web_succeeded(reply))
        return web_fail_foreign(call, reply, "the file");
    if (web_status(reply) == 404 && strstr(web_body(reply), "<Code>NoSuchBucket</Code>"))
        return th_fail(call->error, TH_INVALID, "%s; check the bucket's name",
                       web_describe(call, reply, "NoSuchBucket"));
    if (web_status(reply) == 404 || web_status(reply) == 410)
        return th_fail(call->error, TH_NOT_FOUND, "%s", web_describe(call, reply, ""));
    bool denied = web_classify(reply) == TH_DENIED;
    return web_fail(call, reply, "", denied ? remedy_for_denial(call, url) : "");
}

/* A later range of a file may begin with anything. */
static bool is_error_page(const web_reply *reply, const char *path, uint64_t offset)
{
    return (offset == 0 || web_status(reply) == 200) && web_is_page(reply) && !web_names_page(path);
}

th_status fetch_range(const web_call *call, uint64_t offset, uint64_t bytes, const char **target,
                      web_reply **reply)
{
    /* An instance of another name, such as [store.mirror], speaks TLS. */
    const char *scheme = strncasecmp(call->request->url, "http://", 7) == 0 ? "http" : "https";
    const char *url =
        web_mend_url(call->arena, web_format(call->arena, "%s://%s", scheme, call->request->path));
    const char *path = web_url_part(call->arena, url, CURLUPART_PATH);
    if (web_ends_with(path, "/") && !*web_url_part(call->arena, url, CURLUPART_QUERY))
        return th_fail(call->error, TH_NOT_FOUND, "is a folder, not an object");

    web_request request = {.method = "GET", .url = web_either(*target, url)};
    web_add_range(call->arena, &request, offset, bytes);
    web_add_header(&request, "accept-encoding", "identity");
    TH_TRY(follow(call, &request, reply));
    int status = web_status(*reply);
    if (status == 416 ||
        ((status == 200 || status == 206) && !is_error_page(*reply, path, offset))) {
        call->client->answered = true;
        *target = request.url == url ? "" : request.url;
        return TH_OK;
    }
    web_hide_url_parts(call, url);
    web_hide_url_parts(call, request.url);
    return refuse(call, url, *reply);
}
