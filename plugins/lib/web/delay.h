/* The seconds that a server's headers ask a client to wait: 0 where they ask for none, or cannot be
 * read. */
#ifndef WEB_DELAY_H
#define WEB_DELAY_H

/* Of Retry-After: a number, or a time. That counts from the reply's `date`, unless this is "". */
double web_retry_after_delay(const char *value, const char *date);

/* Of RateLimit, such as `"api";r=0;t=55`: until each policy with no requests left starts afresh. */
double web_rate_limit_delay(const char *value);

#endif
