/* All that the host says goes through here, and on the way loses its secrets and is made printable
 * (base/printable.h). On a terminal it is wrapped to the width. Any thread. */
#ifndef CORE_BASE_MESSAGE_H
#define CORE_BASE_MESSAGE_H

#include <stdbool.h>
#include <trainhost/plugin.h>

/* A line on standard error. */
TH_PRINTF(2, 3) void message_say(uint32_t level, const char *format, ...);

#define message_info(...) message_say(TH_LEVEL_INFO, __VA_ARGS__)
#define message_warning(...) message_say(TH_LEVEL_WARNING, __VA_ARGS__)
#define message_error(...) message_say(TH_LEVEL_ERROR, __VA_ARGS__)

/* The first errors that were printed, a line each. The caller frees the text. */
char *message_errors(void);

/* A line of results, on standard output. */
TH_PRINTF(1, 2) void message_result(const char *format, ...);

/* The listener hears what was said so far, then each message just before it is printed. It runs
 * under the lock, and does not hear what it says itself. NULL ends the listening. */
typedef void (*message_listener)(void *user, uint32_t level, const char *text);
void message_listen(message_listener listener, void *user);

/* The interceptor sees each message first, under the lock, and returns true to keep it from being
 * heard or printed. NULL for none. */
typedef bool (*message_interceptor)(uint32_t level, const char *text);
void message_intercept(message_interceptor interceptor);

/* The lock under which messages are delivered. Its holder may take it again. */
void message_lock(void);
void message_unlock(void);

#endif
