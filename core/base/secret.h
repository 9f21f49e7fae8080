/* Keeps secrets and terminal controls out of what the host shows or stores. Any thread. */
#ifndef CORE_BASE_SECRET_H
#define CORE_BASE_SECRET_H

#define SECRET_MARK "***"

void secret_add(const char *secret);

/* A copy without the added secrets, and without the password and the query of any URL in it. */
char *secret_redact(const char *text);

/* As secret_redact, and fit for a terminal: see base/printable.h. */
char *secret_make_printable(const char *text);

#endif
