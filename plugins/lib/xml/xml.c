#include "xml.h"

#include "web/text.h"

#include <expat.h>
#include <stdlib.h>
#include <string.h>

typedef struct builder {
    XML_Parser parser;
    web_arena *arena;
    xml_node *open;   /* the innermost element that has not ended */
    xml_node *closed; /* the one that ended last: in the end, the root */
    web_buffer text;
} builder;

/* NULL where there are none. */
static const char **copy_attributes(web_arena *arena, const char **attributes)
{
    size_t count = 0;
    while (attributes[count])
        count++;
    const char **copy = count ? web_allocate(arena, (count + 1) * sizeof *copy) : NULL;
    for (size_t i = 0; copy && i < count; i++)
        copy[i] = web_format(arena, "%s", attributes[i]);
    return copy;
}

static void open_element(void *user, const char *name, const char **attributes)
{
    builder *tree = user;
    xml_node *node = web_allocate(tree->arena, sizeof *node);
    if (!node) {
        XML_StopParser(tree->parser, XML_FALSE);
        return;
    }
    *node = (xml_node){web_format(tree->arena, "%s", name), "",
                       copy_attributes(tree->arena, attributes), .parent = tree->open};
    if (tree->closed && tree->closed->parent == tree->open)
        tree->closed->next = node;
    else if (tree->open)
        tree->open->first_child = node;
    tree->open = node;
    tree->text.bytes = 0;
}

static void close_element(void *user, const char *name)
{
    (void)name;
    builder *tree = user;
    if (tree->arena->failed)
        return;
    if (tree->text.bytes > 0)
        tree->open->text = web_copy(tree->arena, tree->text.data, tree->text.bytes);
    tree->closed = tree->open;
    tree->open = tree->open->parent;
    tree->text.bytes = 0;
}

static void add_text(void *user, const char *text, int bytes)
{
    builder *tree = user;
    if (!web_append(&tree->text, text, bytes))
        tree->arena->failed = true;
}

/* No reply has a document type, and one could define entities that grow without bound. */
static void refuse_document_type(void *user, const char *name, const char *system_id,
                                 const char *public_id, int has_subset)
{
    (void)name, (void)system_id, (void)public_id, (void)has_subset;
    XML_StopParser(((builder *)user)->parser, XML_FALSE);
}

const xml_node *xml_parse(web_arena *arena, const char *document, const char *root_name)
{
    builder tree = {.parser = XML_ParserCreate(NULL), .arena = arena};
    if (!tree.parser) {
        arena->failed = true;
        return NULL;
    }
    XML_SetUserData(tree.parser, &tree);
    XML_SetElementHandler(tree.parser, open_element, close_element);
    XML_SetCharacterDataHandler(tree.parser, add_text);
    XML_SetStartDoctypeDeclHandler(tree.parser, refuse_document_type);
    document += strspn(document, WEB_BLANKS); /* a slow completion begins with blanks */
    bool whole = XML_Parse(tree.parser, document, (int)strlen(document), XML_TRUE) == XML_STATUS_OK;
    XML_ParserFree(tree.parser);
    free(tree.text.data);
    return whole && !arena->failed && web_equal(tree.closed->name, root_name) ? tree.closed : NULL;
}

static const xml_node *first_named(const xml_node *node, const char *name)
{
    while (node && !web_equal(node->name, name))
        node = node->next;
    return node;
}

const xml_node *xml_child(const xml_node *parent, const char *name)
{
    return parent ? first_named(parent->first_child, name) : NULL;
}

const xml_node *xml_next(const xml_node *node)
{
    return node ? first_named(node->next, node->name) : NULL;
}

const char *xml_text(const xml_node *parent, const char *name)
{
    const xml_node *child = xml_child(parent, name);
    return child ? child->text : "";
}

const char *xml_attribute(const xml_node *node, const char *name)
{
    for (const char **pair = node ? node->attributes : NULL; pair && *pair; pair += 2)
        if (web_equal(pair[0], name))
            return pair[1];
    return "";
}

const char *xml_escape(web_arena *arena, const char *text)
{
    char *escaped = web_allocate(arena, strlen("&#38;") * strlen(text) + 1);
    if (!escaped)
        return "";
    for (char *end = escaped; *text; text++)
        end += sprintf(end, strchr("<>&", *text) ? "&#%d;" : "%c", *text);
    return escaped;
}
