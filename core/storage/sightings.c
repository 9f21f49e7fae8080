#include "storage/sightings.h"

#include "config/url.h"

#include <search.h>

/* A th_object takes several times as much, and there may be millions. */
typedef struct sighting {
    const char *url; /* first, so that its address is a key; in `texts`, after the version */
    uint64_t bytes;
    uint32_t flags;
    uint32_t crc32c;
    char texts[];
} sighting;

static int compare_urls(const void *a, const void *b)
{
    return strcmp(*(const char *const *)a, *(const char *const *)b);
}

bool sightings_add(sightings *seen, const char *url, const th_object *object)
{
    if (!url_is_remote(url) || !*object->version || !object->bytes)
        return false;
    size_t version_bytes = strnlen(object->version, sizeof object->version - 1);
    size_t url_bytes = strlen(url) + 1;
    sighting *fresh = memory_new(sizeof *fresh + version_bytes + 1 + url_bytes);
    *fresh = (sighting){NULL, object->bytes, object->flags, object->crc32c};
    memcpy(fresh->texts, object->version, version_bytes);
    fresh->url = memcpy(fresh->texts + version_bytes + 1, url, url_bytes);

    pthread_mutex_lock(&seen->lock);
    sighting **place = tsearch(fresh, &seen->tree, compare_urls);
    if (!place) {
        free(fresh);
    } else if (*place != fresh) {
        free(*place);
        *place = fresh;
    }
    pthread_mutex_unlock(&seen->lock);
    return place != NULL;
}

bool sightings_find(sightings *seen, const char *url, th_object *object)
{
    pthread_mutex_lock(&seen->lock);
    sighting *const *place = tfind(&url, &seen->tree, compare_urls);
    if (place) {
        const sighting *found = *place;
        *object = (th_object){sizeof *object, found->flags, found->bytes, found->crc32c, 0, ""};
        memcpy(object->version, found->texts, strlen(found->texts));
    }
    pthread_mutex_unlock(&seen->lock);
    return place != NULL;
}

void sightings_free(sightings *seen)
{
    tdestroy(seen->tree, free);
    seen->tree = NULL;
}
