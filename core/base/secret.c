#include "base/secret.h"

#include "base/text.h"

#include <pthread.h>

/* A shorter text would blank ordinary words. */
#define SHORTEST_SECRET 6

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static text_list secrets;

void secret_add(const char *secret)
{
    pthread_mutex_lock(&lock);
    if (secret && strlen(secret) >= SHORTEST_SECRET && !text_list_has(&secrets, secret))
        *list_add(&secrets) = text_copy(secret);
    pthread_mutex_unlock(&lock);
}

static char *blank_secrets(const char *text)
{
    buffer result = {0};
    pthread_mutex_lock(&lock);
    while (*text) {
        size_t longest = 0;
        for (size_t i = 0; i < secrets.count; i++)
            if (*text == *secrets.items[i] && text_after(text, secrets.items[i]))
                longest = MAX(longest, strlen(secrets.items[i]));
        buffer_add(&result, longest ? SECRET_MARK : text, longest ? strlen(SECRET_MARK) : 1);
        text += longest ? longest : 1;
    }
    pthread_mutex_unlock(&lock);
    return buffer_take(&result);
}

/* Adds what follows a URL's "://", and returns where the URL ends. */
static const char *add_url(buffer *result, const char *url)
{
    const char *end = url + strcspn(url, " \t\n\"");
    while (end > url && strchr(":,;.)", end[-1])) /* the sentence's punctuation */
        end--;
    const char *user_end = memrchr(url, '@', MIN(strcspn(url, "/?"), (size_t)(end - url)));
    const char *colon = user_end ? memchr(url, ':', (size_t)(user_end - url)) : NULL;
    if (colon) {
        buffer_print(result, "%.*s:" SECRET_MARK, (int)(colon - url), url);
        url = user_end;
    }
    const char *query = memchr(url, '?', (size_t)(end - url));
    if (query && !memchr(query, '=', (size_t)(end - query))) /* a glob */
        query = NULL;
    buffer_add(result, url, (size_t)((query ? query : end) - url));
    if (query)
        buffer_print(result, "?" SECRET_MARK);
    return end;
}

char *secret_redact(const char *text)
{
    char *blanked = blank_secrets(text);
    buffer result = {0};
    const char *rest = blanked;
    for (const char *mark; (mark = strstr(rest, "://"));) {
        buffer_add(&result, rest, (size_t)(mark + 3 - rest));
        rest = add_url(&result, mark + 3);
    }
    buffer_add(&result, rest, strlen(rest));
    free(blanked);
    return buffer_take(&result);
}

char *secret_make_printable(const char *text)
{
    char *redacted = secret_redact(text);
    char *printable = printable_escape(redacted, printable_steers);
    free(redacted);
    return printable;
}
