#include "base/secret.h"

#include "base/text.h"

#include <fnmatch.h>
#include <limits.h>
#include <pthread.h>
#include <strings.h>
#include <unistd.h>

/* A shorter text would blank ordinary words. */
#define SHORTEST_SECRET 6
#define LONGEST_PLAIN_WORD 15

#define URL_ENDS " \t\n\""

/* A secret with the delimiters around it, which stay. */
typedef struct hidden {
    char *text;
    const char *shown;
} hidden;

enum url_style {
    URL_OTHER,
    URL_WEB,   /* any '?' or '#' ends the path */
    URL_LOGIN, /* a user's name is no credential */
};

typedef struct scheme {
    const char *name;
    enum url_style style;
} scheme;

static const scheme usual_schemes[] = {
    {"http", URL_WEB}, {"https", URL_WEB}, {"sftp", URL_LOGIN}, {"file", URL_LOGIN}};

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static LIST(hidden) secrets[UCHAR_MAX + 1]; /* by their first byte */
static LIST(scheme) further_schemes;

static void hide(const char *text, size_t bytes, const char *shown)
{
    char *copy = text_slice(text, bytes);
    unsigned char first = (unsigned char)*text;
    pthread_mutex_lock(&lock);
    bool known = false;
    for (size_t i = 0; i < secrets[first].count && !known; i++)
        known = text_equal(secrets[first].items[i].text, copy);
    if (known)
        free(copy);
    else
        *list_add(&secrets[first]) = (hidden){copy, shown};
    pthread_mutex_unlock(&lock);
}

void secret_add(const char *secret)
{
    if (secret && strlen(secret) >= SHORTEST_SECRET)
        hide(secret, strlen(secret), SECRET_MARK);
}

static bool matches_any(const char *const *globs, const char *name)
{
    while (*globs && fnmatch(*globs, name, FNM_CASEFOLD) != 0)
        globs++;
    return *globs != NULL;
}

void secret_add_variable(const char *name, const char *value)
{
    static const char *const places[] = {"*FILE_", "*DIR_", NULL};
    static const char *const telling[] = {"*TOKEN[_0-9]*", "*SECRET*",  "*PASSW*",
                                          "*PASSPHRASE*",  "*APIKEY*",  "*API_KEY*",
                                          "*ACCESS_KEY*",  "*WEBHOOK*", NULL};
    /* These may as well name a field or a method, as in LABEL_KEY=label. */
    static const char *const doubtful[] = {
        "*KEY[_0-9]*", "*_AUTH_*", "*CREDENTIAL*", "*_CREDS_*",     "*_PASS_*",
        "?*_PWD_*",    "*_PW_*",   "*_SIG_*",      "*_SIGNATURE_*", "*_SAS_*",
        "*_PAT_*",     "*_JWT_*",  "*_BEARER_*",   "*_COOKIE_*",    NULL};
    size_t bytes = strlen(value);
    bool is_word =
        bytes <= LONGEST_PLAIN_WORD && strspn(value, "abcdefghijklmnopqrstuvwxyz_./;") == bytes;
    char *words = text_format("_%s_", name);
    if ((matches_any(telling, words) || (!is_word && matches_any(doubtful, words))) &&
        !matches_any(places, words) && access(value, F_OK) != 0)
        secret_add(value);
    free(words);
}

static char *blank_secrets(const char *text)
{
    buffer result = {0};
    pthread_mutex_lock(&lock);
    while (*text) {
        const hidden *longest = NULL;
        unsigned char first = (unsigned char)*text;
        for (size_t i = 0; i < secrets[first].count; i++) {
            const hidden *each = &secrets[first].items[i];
            if (text_after(text, each->text) && (!longest || text_after(each->text, longest->text)))
                longest = each;
        }
        buffer_add(&result, longest ? longest->shown : text, longest ? strlen(longest->shown) : 1);
        text += longest ? strlen(longest->text) : 1;
    }
    pthread_mutex_unlock(&lock);
    return buffer_take(&result);
}

static enum url_style style_among(const scheme *schemes, size_t count, const char *text,
                                  const char *end)
{
    for (size_t i = 0; i < count; i++) {
        size_t bytes = strlen(schemes[i].name);
        if (bytes <= (size_t)(end - text) && strncasecmp(end - bytes, schemes[i].name, bytes) == 0)
            return schemes[i].style;
    }
    return URL_OTHER;
}

/* Of the scheme that ends at `end`, within `text`. */
static enum url_style style_of(const char *text, const char *end)
{
    pthread_mutex_lock(&lock);
    enum url_style style = style_among(further_schemes.items, further_schemes.count, text, end);
    pthread_mutex_unlock(&lock);
    return style ? style : style_among(usual_schemes, TH_COUNT(usual_schemes), text, end);
}

void secret_add_scheme(const char *name, const char *like)
{
    enum url_style style = style_of(like, strchr(like, 0));
    if (!style || style == style_of(name, strchr(name, 0)))
        return;
    pthread_mutex_lock(&lock);
    *list_add(&further_schemes) = (scheme){text_copy(name), style};
    pthread_mutex_unlock(&lock);
}

static const char *find_any(const char *from, const char *end, const char *letters)
{
    while (from < end && !strchr(letters, *from))
        from++;
    return from;
}

/* The '@' that closes the credentials, or NULL. What follows a ':' and is no port is a password,
 * which people paste with its '/', '?' and '#' unescaped. */
static const char *find_user_end(const char *start, const char *end)
{
    const char *host_end = find_any(start, end, "/?#");
    const char *at = memrchr(start, '@', (size_t)(host_end - start));
    const char *colon = find_any(start, host_end, ":");
    if (at || colon == host_end || *start == '[' ||
        (colon + 1 < host_end && colon + 1 + strspn(colon + 1, "0123456789") >= host_end))
        return at;
    host_end = find_any(find_any(host_end, end, "@"), end, "/?#");
    return memrchr(start, '@', (size_t)(host_end - start));
}

/* `equals` is the URL's last '=', or NULL. */
static const char *find_query(enum url_style style, const char *from, const char *end,
                              const char *equals)
{
    const char *query = find_any(from, end, style == URL_WEB ? "?#" : "?");
    return style == URL_WEB || (equals && equals > query) ? query : end;
}

const char *secret_find_query(const char *url)
{
    const char *mark = strstr(url, "://"), *end = strchr(url, 0);
    const char *at = mark ? find_user_end(mark + 3, end) : NULL;
    return mark ? find_query(style_of(url, mark), at ? at : mark, end, strrchr(url, '=')) : end;
}

/* Goes through a text's URLs. A part that one lacks is empty. */
typedef struct url_scan {
    const char *text;
    bool in_sentence;
    const char *start;        /* after the scheme's slashes */
    const char *end, *equals; /* of URLs that follow each other without a gap; their last '=' */
    const char *credentials, *credentials_end;
    const char *query, *query_end; /* from its '?' or '#' */
} url_scan;

static void find_end(url_scan *url)
{
    url->end = url->start + strcspn(url->start, url->in_sentence ? URL_ENDS : "");
    while (url->in_sentence && url->end > url->start && strchr(":,;.)", url->end[-1]))
        url->end--;
    url->equals = memrchr(url->start, '=', (size_t)(url->end - url->start));
}

/* Moves on to the next, which may be the mistyped http:/host. */
static bool next_url(url_scan *url)
{
    const char *mark = strstr(url->query_end ? url->query_end : url->text, ":/");
    while (mark && mark[2] != '/' && style_of(url->text, mark) != URL_WEB)
        mark = strstr(mark + 1, ":/");
    if (!mark)
        return false;
    enum url_style style = style_of(url->text, mark);
    const char *start = url->start = mark + 2 + (mark[2] == '/');
    if (!url->end || url->end < start)
        find_end(url);
    const char *next = memmem(start, (size_t)(url->end - start), "://", 3);
    const char *own_end = next ? next : url->end;
    const char *at = find_user_end(start, own_end);
    url->credentials = start;
    url->credentials_end = at ? at : start;
    /* A token may stand in the user's place, with a password such as "x-oauth-basic" or without. */
    const char *colon = find_any(start, url->credentials_end, ":");
    if (at && (style == URL_LOGIN || (colon + 1 < at && colon - start < SHORTEST_SECRET)))
        url->credentials = MIN(colon + 1, at);
    url->query = find_query(style, url->credentials_end, own_end, url->equals);
    url->query_end = url->end;
    if (url->query == own_end || url->query + 1 == url->end)
        url->query = url->query_end = url->credentials_end;
    return true;
}

void secret_add_urls(const char *value)
{
    if (!strpbrk(value, URL_ENDS))
        return;
    for (url_scan url = {.text = value}; next_url(&url);) {
        const char *seeming_end = url.start + strcspn(url.start, URL_ENDS);
        if (url.credentials < url.credentials_end && seeming_end < url.credentials_end)
            hide(url.credentials - 1, (size_t)(url.credentials_end - url.credentials) + 2,
                 url.credentials[-1] == ':' ? ":" SECRET_MARK "@" : "/" SECRET_MARK "@");
        if (url.query < url.query_end && seeming_end < url.query_end)
            hide(url.query, (size_t)(url.query_end - url.query),
                 *url.query == '#' ? "#" SECRET_MARK : "?" SECRET_MARK);
    }
}

static char *redact(const char *text, bool in_sentence)
{
    char *blanked = blank_secrets(text);
    buffer result = {0};
    const char *rest = blanked;
    for (url_scan url = {.text = blanked, .in_sentence = in_sentence}; next_url(&url);
         rest = url.query_end) {
        buffer_add(&result, rest, (size_t)(url.credentials - rest));
        if (url.credentials < url.credentials_end)
            buffer_print(&result, SECRET_MARK);
        buffer_add(&result, url.credentials_end, (size_t)(url.query - url.credentials_end));
        if (url.query < url.query_end)
            buffer_print(&result, "%c" SECRET_MARK, *url.query);
    }
    buffer_add(&result, rest, strlen(rest));
    free(blanked);
    return buffer_take(&result);
}

char *secret_redact(const char *text)
{
    return redact(text, true);
}

char *secret_redact_value(const char *value)
{
    return redact(value, false);
}

char *secret_make_printable(const char *text)
{
    char *redacted = secret_redact(text);
    char *printable = printable_escape(redacted, printable_steers);
    free(redacted);
    return printable;
}
