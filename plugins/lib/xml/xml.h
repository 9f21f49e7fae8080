/* The small XML documents that storage services answer with. */
#ifndef XML_XML_H
#define XML_XML_H

#include "web/arena.h"

typedef struct xml_node {
    const char *name;
    const char *text;
    const char **attributes; /* names and values in turn, and then NULL */
    struct xml_node *parent, *first_child, *next;
} xml_node;

/* The root, or NULL unless the document is whole and its root has this name. */
const xml_node *xml_parse(web_arena *arena, const char *document, const char *root_name);

/* These take NULL, and give NULL or "" for what is absent. */
const xml_node *xml_child(const xml_node *parent, const char *name);
const xml_node *xml_next(const xml_node *node); /* the next sibling of the same name */
const char *xml_text(const xml_node *parent, const char *name);
const char *xml_attribute(const xml_node *node, const char *name);

const char *xml_escape(web_arena *arena, const char *text);

#endif
