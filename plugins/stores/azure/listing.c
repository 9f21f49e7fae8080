#include "listing.h"

#include "blobs.h"

/* A name that XML cannot hold comes escaped. */
static const char *name_of(const web_call *call, const xml_node *entry)
{
    const char *name = xml_text(entry, "Name");
    return web_is_true(xml_attribute(xml_child(entry, "Name"), "Encoded"))
               ? web_unescape_path(call->arena, name)
               : name;
}

th_status listing_visit_entries(const web_call *call, const xml_node *page, const char *prefix,
                                th_visit visit, void *user)
{
    const xml_node *entries = xml_child(page, "Blobs");
    for (const xml_node *entry = xml_child(entries, "Blob"); entry; entry = xml_next(entry)) {
        const xml_node *about = xml_child(entry, "Properties"),
                       *notes = xml_child(entry, "Metadata");
        const th_object object =
            blob_describe(call->arena, xml_text(about, "Content-Length"), xml_text(about, "Etag"),
                          xml_text(about, "Content-MD5"), xml_text(notes, CHECKSUM_NAME));
        /* With a hierarchical namespace each folder is an empty blob too. */
        if (!web_is_true(xml_text(notes, "hdi_isfolder")))
            TH_TRY(web_visit_key(call, prefix, name_of(call, entry), &object, visit, user));
    }
    const th_object folder = {.size = sizeof folder, .flags = TH_OBJECT_FOLDER};
    for (const xml_node *entry = xml_child(entries, "BlobPrefix"); entry; entry = xml_next(entry))
        TH_TRY(web_visit_key(call, prefix, name_of(call, entry), &folder, visit, user));
    return TH_OK;
}

/* Has a call of its own, so memory does not grow with the folder. Replaces `marker` with the next
 * page's, or "". A page may be empty and yet not the last. */
static th_status visit_page(const web_call *whole, bool recursive, th_visit visit, void *user,
                            const char **marker)
{
    WEB_CALL(call, whole->client, whole->request, whole->error);
    exchange operation;
    TH_TRY(exchange_begin(call, "GET", &operation));
    const char *prefix = operation.key;
    operation.key = "";
    exchange_add_parameter(call, &operation, "comp", "list");
    exchange_add_parameter(call, &operation, "delimiter", recursive ? "" : "/");
    exchange_add_parameter(call, &operation, "include", "metadata");
    exchange_add_parameter(call, &operation, "marker", *marker);
    exchange_add_parameter(call, &operation, "prefix", prefix);
    exchange_add_parameter(call, &operation, "restype", "container");
    TH_TRY(exchange_run(call, &operation));
    TH_TRY(web_collect(call, operation.reply));
    const xml_node *page = xml_parse(call->arena, web_body(operation.reply), "EnumerationResults");
    if (!page)
        return web_fail_foreign(call, operation.reply, "a listing");
    TH_TRY(listing_visit_entries(call, page, prefix, visit, user));

    const char *next = xml_text(page, "NextMarker");
    if (*next && web_equal(next, *marker))
        return th_fail(call->error, TH_FAILED, "the server's listing does not advance");
    *marker = web_format(whole->arena, "%s", next);
    return web_arena_check(whole->arena, whole->error);
}

th_status listing_visit(void *store, const th_request *request, uint32_t recursive, th_visit visit,
                        void *user, th_error *error)
{
    WEB_CALL(call, store, request, error);
    const char *marker = "";
    do
        TH_TRY(visit_page(call, recursive, visit, user, &marker));
    while (*marker);
    return TH_OK;
}
