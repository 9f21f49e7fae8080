/* Users' text and pictures in a web page. */
#ifndef CORE_CLI_HTML_H
#define CORE_CLI_HTML_H

#include "base/text.h"

/* Between two pieces of our own markup, also within an attribute's double quotes. The text loses
 * its secrets, and whatever it holds stays text. */
void html_add_text(buffer *page, const char *before, const char *text, const char *after);

/* An <img> that holds this PNG file. */
void html_add_picture(buffer *page, const buffer *png, const char *title);

#endif
