#include "open_responses.h"

#include <stdlib.h>
#include <string.h>

void open_responses_open(open_responses *lot)
{
    lot->count = 0;
    pthread_mutex_init(&lot->lock, NULL);
}

static web_reply *vacate(open_responses *lot, size_t index)
{
    struct parked leaving = lot->places[index];
    lot->count--;
    memmove(&lot->places[index], &lot->places[index + 1], (lot->count - index) * sizeof leaving);
    free(leaving.key);
    return leaving.reply;
}

void open_responses_close(open_responses *lot)
{
    while (lot->count > 0)
        web_reply_free(vacate(lot, lot->count - 1));
    pthread_mutex_destroy(&lot->lock);
}

void open_responses_leave(open_responses *lot, const web_call *call, const char *key,
                          web_reply *reply)
{
    struct parked arriving = {strdup(key), reply};
    if (!arriving.key)
        return;
    web_disown(call->arena, reply);
    pthread_mutex_lock(&lot->lock);
    if (lot->count == OPEN_RESPONSES_PLACES)
        web_reply_free(vacate(lot, 0));
    lot->places[lot->count++] = arriving;
    pthread_mutex_unlock(&lot->lock);
}

web_reply *open_responses_take(open_responses *lot, const web_call *call, const char *key,
                               uint64_t offset)
{
    pthread_mutex_lock(&lot->lock);
    const struct parked *best = NULL;
    for (const struct parked *place = lot->places; place < lot->places + lot->count; place++) {
        uint64_t position = web_position(place->reply);
        if (web_equal(place->key, key) && position <= offset &&
            (!best || position > web_position(best->reply)))
            best = place;
    }
    web_reply *reply = best ? vacate(lot, best - lot->places) : NULL;
    pthread_mutex_unlock(&lot->lock);
    return reply ? web_own(call->arena, reply, web_reply_free) : NULL;
}
