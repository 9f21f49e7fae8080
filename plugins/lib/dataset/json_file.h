/* A JSON file, plain or gzip, whose one long list is parsed an entry at a time. So a million shards
 * take little memory, and no file takes much. */
#ifndef DATASETS_JSON_FILE_H
#define DATASETS_JSON_FILE_H

#include <internal/encoding.h>

#include "json_span.h"

#define INDEX_NAME "index.json"

typedef struct json_file {
    json_t *head;     /* the whole, but with that list empty */
    json_t *entry;    /* the current one; NULL after the last */
    bool keeps_entry; /* set it where parts of the entry are kept, so that they count as memory */

    const char *url;
    byte_buffer stored;
    decoded_text text;
    json_span entries; /* those to come */
    uint64_t weight;   /* of the head and the entries that are kept */
    uint64_t entry_weight;
} json_file;

/* `list` names a member, or is NULL. TH_UNSUPPORTED for a large file without it. The caller closes
 * the file, also after a failure. */
th_status json_file_open(json_file *file, const th_io *io, const char *url, const char *list,
                         th_error *error);
th_status json_file_next(json_file *file, th_error *error);
void json_file_close(json_file *file);

/* A member's text, or NULL. */
static inline const char *json_text_of(const json_t *object, const char *key)
{
    return json_string_value(json_object_get(object, key));
}

/* A member's integer; -1 where it is absent or negative. */
static inline int64_t json_count_of(const json_t *object, const char *key)
{
    const json_t *member = json_object_get(object, key);
    return json_is_integer(member) && json_integer_value(member) >= 0 ? json_integer_value(member)
                                                                      : -1;
}

#endif
