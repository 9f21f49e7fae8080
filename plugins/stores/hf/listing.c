#include "listing.h"

#include "revision.h"
#include "web/json.h"

#include <string.h>

typedef struct walk {
    const web_call *whole;
    exchange start;
    const char *url;   /* of the folder, without a query */
    const char *query; /* of the next page; "" after the last */
    bool recursive;
    th_visit visit;
    void *user;
} walk;

/* Only the query is taken, since a mirror's links may lead to the Hub itself. */
const char *listing_next_query(web_arena *arena, const char *links)
{
    for (const char *end; (links = strchr(links, '<')) && (end = strchr(links, '>')); links = end) {
        const char *parameters = web_copy(arena, end, strcspn(end, "<"));
        const char *query = memchr(links, '?', (size_t)(end - links));
        if (query && (strstr(parameters, "rel=\"next\"") || strstr(parameters, "rel=next")))
            return web_mend_url(arena, web_copy(arena, query + 1, (size_t)(end - query - 1)));
    }
    return "";
}

static th_status visit_entry(const web_call *call, const walk *pages, const json_t *entry)
{
    const char *folder = pages->start.address.path, *path = web_json_text(entry, "path");
    const bool is_folder = web_equal(web_json_text(entry, "type"), "directory");
    if ((is_folder && pages->recursive) || web_equal(web_format(call->arena, "%s/", path), folder))
        return TH_OK;
    th_object object = {.size = sizeof object, .flags = is_folder ? TH_OBJECT_FOLDER : 0};
    if (!is_folder) {
        const json_t *large = json_object_get(entry, "lfs");
        const char *hash = web_json_text(json_is_object(large) ? large : entry, "oid");
        object.bytes = (uint64_t)json_integer_value(json_object_get(entry, "size"));
        web_set_version(&object, strchr(hash, '*') ? "" : hash); /* a gated one's may be masked */
    }
    return web_visit_key(call, folder, path, &object, pages->visit, pages->user);
}

/* Has a call of its own, so memory does not grow with the folder. */
static th_status visit_page(walk *pages, bool is_first)
{
    const web_call *whole = pages->whole;
    WEB_CALL(call, whole->client, whole->request, whole->error);
    exchange page = pages->start;
    const char *query = pages->query;
    pages->query = "";
    TH_TRY(exchange_open(call, &page, web_format(call->arena, "%s?%s", pages->url, query)));
    if (is_first && *page.address.path && exchange_lacks_entry(&page))
        return TH_OK;
    if (!web_succeeded(page.reply))
        return exchange_refuse(call, &page);
    TH_TRY(web_collect(call, page.reply));
    const json_t *entries = web_json_parse_array(call->arena, web_body(page.reply));
    if (!entries)
        return web_fail_foreign(call, page.reply, "the Hub's listing");
    call->client->answered = true;
    for (size_t i = 0; i < json_array_size(entries); i++)
        TH_TRY(visit_entry(call, pages, json_array_get(entries, i)));

    pages->query = listing_next_query(whole->arena, web_header_value(page.reply, "link"));
    if (web_equal(pages->query, query))
        return th_fail(call->error, TH_FAILED, "the server's listing does not advance");
    return web_arena_check(whole->arena, whole->error);
}

th_status listing_visit(void *store, const th_request *request, uint32_t recursive, th_visit visit,
                        void *user, th_error *error)
{
    WEB_CALL(call, store, request, error);
    walk pages = {.whole = call, .recursive = recursive, .visit = visit, .user = user};
    TH_TRY(revision_begin(call, "GET", &pages.start));
    const hf_address *address = &pages.start.address;
    const char *folder = web_copy(call->arena, address->path,
                                  strlen(address->path) - web_ends_with(address->path, "/"));
    pages.url = web_format(call->arena, "%s%s/tree/%s%s%s", store_of(call)->endpoint,
                           address_api(call->arena, address), pages.start.commit,
                           *folder ? "/" : "", web_escape(call->arena, folder));
    pages.query = recursive ? "recursive=true&expand=false" : "recursive=false&expand=false";
    for (bool is_first = true; *pages.query; is_first = false)
        TH_TRY(visit_page(&pages, is_first));
    return TH_OK;
}
