/* Whatever text a listing holds comes back the same from a document that we write with it. */
#include "fuzz.h"
#include "xml/xml.h"

static void require_round_trip(web_arena *arena, const char *text)
{
    const char *document = web_format(arena, "<a><b>%s</b></a>", xml_escape(arena, text));
    REQUIRE(strcmp(xml_text(xml_parse(arena, document, "a"), "b"), text) == 0);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t bytes)
{
    web_arena arena = {0};
    const char *document = web_own(&arena, fuzz_text(data, bytes), free);
    const xml_node *root = xml_parse(&arena, document, "ListBucketResult");
    for (const xml_node *entry = xml_child(root, "Contents"); entry; entry = xml_next(entry)) {
        REQUIRE(entry->parent == root);
        const char *key = xml_text(entry, "Key");
        if (!strchr(key, '\r')) /* which XML reads as '\n' */
            require_round_trip(&arena, key);
    }
    web_arena_free(&arena);
    return 0;
}
