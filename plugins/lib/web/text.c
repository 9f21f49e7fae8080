#include "text.h"

#include <ctype.h>
#include <errno.h>
#include <internal/encoding.h>
#include <openssl/evp.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>
#include <time.h>

#define FILE_LIMIT (1 << 20)

bool web_equal(const char *a, const char *b)
{
    return strcmp(a, b) == 0;
}

bool web_starts_with(const char *text, const char *start)
{
    return strncmp(text, start, strlen(start)) == 0;
}

bool web_ends_with(const char *text, const char *end)
{
    return strlen(text) >= strlen(end) && web_equal(text + strlen(text) - strlen(end), end);
}

bool web_consists_of(const char *text, const char *characters)
{
    return text[strspn(text, characters)] == 0;
}

bool web_is_one_of(const char *text, const char *const *choices)
{
    while (*choices && !web_equal(text, *choices))
        choices++;
    return *choices != NULL;
}

const char *web_either(const char *first, const char *second)
{
    return *first ? first : second;
}

const char *web_variable(const char *name)
{
    const char *value = getenv(name);
    return value ? value : "";
}

const char *web_option(const th_options *options, const char *name)
{
    return th_option_is_set(options, name) ? th_option_text(options, name) : "";
}

const char *web_trim(web_arena *arena, const char *text, size_t bytes)
{
    while (bytes > 0 && strchr(WEB_BLANKS, text[bytes - 1]))
        bytes--;
    size_t blanks = 0;
    while (blanks < bytes && strchr(WEB_BLANKS, text[blanks]))
        blanks++;
    return web_copy(arena, text + blanks, bytes - blanks);
}

const char *web_escape_except(web_arena *arena, const char *text, const char *spare)
{
    char *escaped = web_allocate(arena, 3 * strlen(text) + 1);
    if (!escaped)
        return "";
    for (char *end = escaped; *text; text++) {
        if (strchr(WEB_ALPHANUMERIC "-._~", *text) || strchr(spare, *text))
            *end++ = *text;
        else
            end += sprintf(end, "%%%02X", (unsigned char)*text);
    }
    return escaped;
}

const char *web_escape(web_arena *arena, const char *text)
{
    return web_escape_except(arena, text, "");
}

static const char *unescape(web_arena *arena, const char *text, char plus)
{
    char *plain = web_allocate(arena, strlen(text) + 1);
    if (!plain)
        return "";
    for (char *end = plain; *text; text++) {
        if (*text == '%' && isxdigit((unsigned char)text[1]) && isxdigit((unsigned char)text[2])) {
            *end++ = (char)strtol((char[]){text[1], text[2], 0}, NULL, 16);
            text += 2;
        } else {
            *end++ = *text == '+' ? plus : *text;
        }
    }
    return plain;
}

const char *web_unescape(web_arena *arena, const char *text)
{
    return unescape(arena, text, ' ');
}

const char *web_unescape_path(web_arena *arena, const char *text)
{
    return unescape(arena, text, '+');
}

const char *web_base64(web_arena *arena, const void *data, size_t bytes)
{
    char *text = web_allocate(arena, (bytes + 2) / 3 * 4 + 1);
    if (!text)
        return "";
    EVP_EncodeBlock((unsigned char *)text, data, (int)bytes);
    return text;
}

const char *web_hex(web_arena *arena, const void *data, size_t bytes)
{
    char *text = web_allocate(arena, 2 * bytes + 1);
    if (!text)
        return "";
    for (size_t i = 0; i < bytes; i++)
        sprintf(text + 2 * i, "%02x", ((const unsigned char *)data)[i]);
    return text;
}

const char *web_crc_text(web_arena *arena, uint32_t crc)
{
    return web_base64(arena, (uint8_t[]){crc >> 24, crc >> 16, crc >> 8, crc}, 4);
}

void web_set_crc(th_object *object, const char *text)
{
    unsigned char bytes[6];
    if (strlen(text) != 8 || !web_ends_with(text, "==") ||
        EVP_DecodeBlock(bytes, (const unsigned char *)text, 8) < 4)
        return;
    object->crc32c = (uint32_t)bytes[0] << 24 | bytes[1] << 16 | bytes[2] << 8 | bytes[3];
    object->flags |= TH_OBJECT_HAS_CRC32C;
}

void web_set_version(th_object *object, const char *version)
{
    snprintf(object->version, sizeof object->version, "%s", version);
}

const char *web_parse_count(const char *text, uint64_t *count)
{
    size_t digits = strspn(text, "0123456789");
    if (digits == 0 || digits > 19)
        return NULL;
    *count = strtoull(text, NULL, 10);
    return text + digits;
}

double web_parse_time(const char *text)
{
    struct tm moment = {0};
    struct tm zone = {0};
    const char *rest = strptime(text, "%Y-%m-%dT%H:%M:%S", &moment);
    if (!rest)
        return 0;
    strptime(rest + strspn(rest, ".0123456789"), "%z", &zone);
    return (double)(timegm(&moment) - zone.tm_gmtoff);
}

bool web_is_true(const char *text)
{
    return strcasecmp(text, "true") == 0;
}

th_status web_read_file(web_arena *arena, const char *path, const char **text, th_error *error)
{
    char *content = web_allocate(arena, FILE_LIMIT + 1);
    TH_TRY(web_arena_check(arena, error));
    FILE *file = fopen(path, "re");
    if (!file)
        return th_fail(error, TH_INVALID, "cannot read %s: %s", path, strerror(errno));
    size_t bytes = fread(content, 1, FILE_LIMIT + 1, file);
    int failure = ferror(file) ? errno : bytes > FILE_LIMIT ? EFBIG : 0;
    fclose(file);
    if (failure)
        return th_fail(error, TH_INVALID, "cannot read %s: %s", path, strerror(failure));
    decoded_text decoded;
    th_status status = encoding_decode(content, bytes, &decoded, error);
    *text = web_trim(arena, decoded.data, decoded.bytes);
    free(decoded.converted);
    if (status != TH_OK)
        return th_fail(error, TH_INVALID, "%s: %s", path, error->message);
    return web_arena_check(arena, error);
}
