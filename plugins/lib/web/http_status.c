#include "http_status.h"

#include <inttypes.h>
#include <string.h>
#include <strings.h>

#define QUOTE_BYTES 500

th_status web_classify(const web_reply *reply)
{
    switch (web_status(reply)) {
    case 401:
    case 403:
    case 407:
        return TH_DENIED;
    case 408:
    case 425:
    case 429:
        return TH_RETRY;
    case 412:
        return TH_CONFLICT;
    case 501:
    case 505:
        return TH_UNSUPPORTED;
    case 507: /* out of space */
        return TH_FAILED;
    default:
        return web_status(reply) >= 500 ? TH_RETRY : TH_FAILED;
    }
}

bool web_is_page(const web_reply *reply)
{
    const char *start = web_body(reply);
    if (web_starts_with(start, "\xEF\xBB\xBF"))
        start += 3;
    start += strspn(start, WEB_BLANKS);
    if (strncasecmp(start, "<!doctype html", 14) == 0 || strncasecmp(start, "<html", 5) == 0)
        return true;
    /* The type alone says little: some servers give it to all that has no other. */
    return *start == '<' && strcasestr(web_header_value(reply, "content-type"), "text/html");
}

bool web_names_page(const char *name)
{
    const char *dot = strrchr(name, '.');
    return dot && (strcasecmp(dot, ".html") == 0 || strcasecmp(dot, ".htm") == 0);
}

/* The start of a stranger's text, as one line. It ends between words:
 * the host could not recognise a secret that was cut in two. */
static const char *quote(web_arena *arena, const char *text, size_t bytes)
{
    char line[QUOTE_BYTES];
    size_t length = 0;
    size_t word_start = 0;
    for (size_t i = 0; i < bytes; i++) {
        if (length == sizeof line)
            return web_format(arena, "%.*s...", (int)word_start, line);
        if (!strchr(WEB_BLANKS, text[i])) {
            line[length++] = text[i];
        } else if (length > word_start) {
            line[length++] = ' ';
            word_start = length;
        }
    }
    return web_trim(arena, line, length);
}

static const char *describe_body(web_arena *arena, const web_reply *reply)
{
    const char *body = web_body(reply);
    if (!web_is_page(reply)) {
        /* Whatever succeeded may hold credentials. */
        return web_succeeded(reply) ? web_header_value(reply, "content-type")
                                    : quote(arena, body, strlen(body));
    }
    const char *title = strcasestr(body, "<title>");
    const char *text = title ? title + strlen("<title>") : body;
    text = quote(arena, text, title ? strcspn(text, "<") : strlen(text));
    return *text ? web_format(arena, "an HTML page, \"%s\"", text) : "an HTML page";
}

const char *web_describe(const web_call *call, const web_reply *reply, const char *detail)
{
    web_arena *arena = call->arena;
    detail = *detail ? quote(arena, detail, strlen(detail)) : describe_body(arena, reply);
    return web_format(arena, "%s answers HTTP %d%s", web_origin(reply), web_status(reply),
                      *detail ? web_format(arena, " (%s)", detail) : "");
}

/* For causes that are alike on every server, or "". Some give 400 or 403 for a quota. */
static const char *common_remedy(const web_reply *reply)
{
    static const char *const of_quotas[] = {"QuotaExceeded", "quota exceeded", "cap exceeded"};
    if (web_status(reply) == 507)
        return "the store is full: free some space, or write elsewhere";
    if (web_status(reply) == 407)
        return WEB_PROXY_LOGIN_REMEDY;
    if (web_status(reply) == 413 || strstr(web_body(reply), "<Code>EntityTooLarge<"))
        return "the server, or a proxy before it, takes no request of this size; raise its limit";
    for (size_t i = 0; i < TH_COUNT(of_quotas) && web_classify(reply) != TH_RETRY; i++)
        if (strcasestr(web_body(reply), of_quotas[i]))
            return "a quota is used up: have it raised, or free some space";
    return "";
}

th_status web_fail(const web_call *call, const web_reply *reply, const char *detail,
                   const char *remedy)
{
    remedy = web_either(common_remedy(reply), remedy);
    return th_fail(call->error, web_classify(reply), "%s%s%s", web_describe(call, reply, detail),
                   *remedy ? "; " : "", remedy);
}

th_status web_fail_foreign(const web_call *call, const web_reply *reply, const char *expected)
{
    return th_fail(call->error, call->client->answered ? TH_RETRY : TH_FAILED,
                   "%s in place of %s; check the address, and any proxy or log-in page on the way",
                   web_describe(call, reply, ""), expected);
}

/* "bytes FIRST-LAST/TOTAL"; returns the text of the total, or NULL. */
static const char *parse_content_range(const web_reply *reply, uint64_t *first, uint64_t *last)
{
    const char *text = web_header_value(reply, "content-range");
    text = web_starts_with(text, "bytes ") ? web_parse_count(text + 6, first) : NULL;
    text = text && *text == '-' ? web_parse_count(text + 1, last) : NULL;
    return text && *text == '/' ? text + 1 : NULL;
}

bool web_object_bytes(const web_reply *reply, uint64_t *bytes)
{
    uint64_t first;
    uint64_t last;
    const char *text = web_status(reply) == 206 ? parse_content_range(reply, &first, &last)
                                                : web_header_value(reply, "content-length");
    return text && web_parse_count(text, bytes);
}

th_status web_read_range(const web_call *call, web_reply *reply, uint64_t offset, uint64_t bytes,
                         void *buffer)
{
    uint64_t first = 0;
    uint64_t last = 0;
    uint64_t total;
    if (web_object_bytes(reply, &total) && total < offset + bytes)
        return web_fail_changed(call);
    if (web_status(reply) == 206 &&
        (!parse_content_range(reply, &first, &last) || first > offset || last + 1 < offset + bytes))
        return th_fail(call->error, TH_RETRY,
                       "%s sends another range than the %" PRIu64 " bytes from %" PRIu64,
                       web_origin(reply), bytes, offset);
    return web_read(call, reply, offset - first, bytes, buffer);
}

th_status web_fail_changed(const web_call *call)
{
    return th_fail(call->error, TH_CONFLICT, "changed while it was being read");
}
