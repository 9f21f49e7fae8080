#include "delay.h"

#include "text.h"

#include <curl/curl.h>
#include <string.h>
#include <time.h>

double web_retry_after_delay(const char *value, const char *date)
{
    uint64_t seconds;
    if (web_parse_count(value, &seconds))
        return (double)seconds;
    time_t until = curl_getdate(value, NULL);
    time_t now = curl_getdate(date, NULL);
    if (now < 0)
        now = time(NULL);
    return until > now ? (double)(until - now) : 0;
}

/* Of the policy whose text ends at `end`. */
static bool read_parameter(const char *policy, const char *end, const char *start, uint64_t *number)
{
    while ((policy = memchr(policy, ';', (size_t)(end - policy)))) {
        policy += 1 + strspn(policy + 1, " ");
        if (web_starts_with(policy, start))
            return web_parse_count(policy + strlen(start), number) != NULL;
    }
    return false;
}

double web_rate_limit_delay(const char *value)
{
    uint64_t longest = 0;
    for (const char *end; *value; value = end + (*end == ',')) {
        end = value + strcspn(value, ",");
        uint64_t left;
        uint64_t seconds;
        if (read_parameter(value, end, "r=", &left) && left == 0 &&
            read_parameter(value, end, "t=", &seconds) && seconds >= longest)
            longest = seconds + 1; /* `t` may be rounded down */
    }
    return (double)longest;
}
