/* Keeps secrets out of what the host shows or stores. Any thread. */
#ifndef CORE_BASE_SECRET_H
#define CORE_BASE_SECRET_H

#define SECRET_MARK "***"

void secret_add(const char *secret);

/* Adds the value of an environment variable whose name, such as HF_TOKEN, says that it is one. */
void secret_add_variable(const char *name, const char *value);

/* Within a sentence a URL seems to end at a space or a quote. So a setting or a URL is shown here
 * while it stands alone, and what would be missed of it is added. */
void secret_add_urls(const char *value);

/* The URLs of the scheme `name` have their secrets where those of the scheme `like` do. */
void secret_add_scheme(const char *name, const char *like);

/* Where a URL's query or fragment starts, or else its end. Outside the web a '#' belongs to a name,
 * and so does a '?' that no '=' follows. */
const char *secret_find_query(const char *url);

/* A copy without the added secrets, and without the credentials, the query and the fragment of any
 * URL in it. */
char *secret_redact(const char *text);

/* The same for a text that stands alone, whose URLs reach to its end. */
char *secret_redact_value(const char *value);

/* As secret_redact, and fit for a terminal: see base/printable.h. */
char *secret_make_printable(const char *text);

#endif
