#include "fetch.h"

#include "web/refresh.h"

#include <string.h>
#include <strings.h>

#define MOST_REDIRECTS 10
#define LONGEST_USER 15

static void hide_login(const web_call *call, const char *url)
{
    web_arena *arena = call->arena;
    const char *user = web_unescape(arena, web_url_part(arena, url, CURLUPART_USER));
    const char *password = web_url_part(arena, url, CURLUPART_PASSWORD);
    const char *pair = web_format(arena, "%s:%s", user, web_unescape(arena, password));
    if (!*password || strlen(user) > LONGEST_USER) /* it is a token */
        web_hide(call, user);
    web_hide(call, password);
    web_hide(call, web_unescape(arena, password));
    web_hide(call, web_base64(arena, pair, strlen(pair)));
}

/* The host blanks the credentials and queries of URLs, but a server's complaint may quote their
 * parts. */
static void hide_signature(const web_call *call, const char *url)
{
    static const char *const telling[] = {"sig", "token", "secret", "key", "credential", "auth"};
    hide_login(call, url);
    const char *query = web_url_part(call->arena, url, CURLUPART_QUERY);
    for (size_t length; *query; query += length + (query[length] == '&')) {
        length = strcspn(query, "&");
        size_t name_length = strcspn(query, "=&");
        if (name_length == length)
            continue;
        const char *name = web_copy(call->arena, query, name_length);
        const char *value =
            web_copy(call->arena, query + name_length + 1, length - name_length - 1);
        for (size_t i = 0; i < TH_COUNT(telling); i++) {
            if (strcasestr(name, telling[i])) {
                web_hide(call, value);
                web_hide(call, web_unescape(call->arena, value));
            }
        }
    }
}

/* Escapes only what cannot stand in a URL: a signature covers the rest as it is written. */
static const char *mend_url(web_arena *arena, const char *url)
{
    return web_escape_except(arena, url, "!#$%&'()*+,/:;=?@[]");
}

static bool is_secure(const char *url)
{
    return strncasecmp(url, "https://", 8) == 0;
}

static bool is_redirect(const web_reply *reply)
{
    int status = web_status(reply);
    return (status >= 301 && status <= 303) || status == 307 || status == 308;
}

static th_status check_redirect(const web_call *call, const char *from, const web_reply *reply)
{
    const char *to = web_location(reply);
    if (!is_secure(to) && strncasecmp(to, "http://", 7) != 0)
        return th_fail(call->error, TH_FAILED, "%s redirects to no http:// or https:// URL",
                       web_origin(reply));
    if (is_secure(from) && !is_secure(to))
        return th_fail(call->error, TH_DENIED, "%s redirects from https to http, which is refused",
                       web_origin(reply));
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
        if (!is_redirect(*reply))
            return TH_OK;
        if (hops == MOST_REDIRECTS)
            return th_fail(call->error, TH_FAILED, "is redirected more than %d times",
                           MOST_REDIRECTS);
        TH_TRY(check_redirect(call, request->url, *reply));
        request->url = mend_url(call->arena, web_location(*reply));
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

th_status fetch_range(const web_call *call, uint64_t offset, uint64_t bytes, web_reply **reply)
{
    /* An instance of another name, such as [store.mirror], speaks TLS. */
    const char *scheme = strncasecmp(call->request->url, "http://", 7) == 0 ? "http" : "https";
    const char *url =
        mend_url(call->arena, web_format(call->arena, "%s://%s", scheme, call->request->path));
    const char *path = web_url_part(call->arena, url, CURLUPART_PATH);
    if (web_ends_with(path, "/") && !*web_url_part(call->arena, url, CURLUPART_QUERY))
        return th_fail(call->error, TH_NOT_FOUND, "is a folder, not an object");

    web_request request = {.method = "GET", .url = url};
    web_add_range(call->arena, &request, offset, bytes);
    web_add_header(&request, "accept-encoding", "identity");
    TH_TRY(follow(call, &request, reply));
    int status = web_status(*reply);
    if (status == 416 ||
        ((status == 200 || status == 206) && !is_error_page(*reply, path, offset))) {
        call->client->answered = true;
        return TH_OK;
    }
    hide_signature(call, url);
    hide_signature(call, request.url);
    return refuse(call, url, *reply);
}
