#ifndef INTERNAL_TERMINAL_H
#define INTERNAL_TERMINAL_H

#include <stdbool.h>
#include <stdlib.h>
#include <string.h>
#include <sys/ioctl.h>
#include <unistd.h>

/* Whether it is a terminal that understands escape sequences. */
static inline bool terminal_is_smart(int descriptor)
{
    const char *kind = getenv("TERM");
    return isatty(descriptor) && !(kind && strcmp(kind, "dumb") == 0);
}

/* Of such a terminal; 0 for anything else, and for one that does not tell. */
static inline size_t terminal_columns(int descriptor)
{
    struct winsize size;
    return terminal_is_smart(descriptor) && ioctl(descriptor, TIOCGWINSZ, &size) == 0 ? size.ws_col
                                                                                      : 0;
}

#endif
