/* Programs that print credentials. */
#ifndef WEB_COMMAND_H
#define WEB_COMMAND_H

#include "client.h"

/* Runs a program from the PATH for at most the request's timeout, and takes its standard output.
 * `arguments` begin with its name and end with NULL. A message continues a sentence whose subject
 * is the command; it never quotes it, for it may hold secrets. */
th_status web_run_command(const web_call *call, const char *const *arguments, const char **output);

#endif
