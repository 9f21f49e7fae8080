/* A server that ignores Range sends an object from its start. Such a reply is parked after one
 * range and taken up again for a later one, or the traffic would grow with the square of the size.
 */
#ifndef HTTP_OPEN_RESPONSES_H
#define HTTP_OPEN_RESPONSES_H

#include "web/transfer.h"

#define OPEN_RESPONSES_PLACES 16

typedef struct open_responses {
    pthread_mutex_t lock;
    struct parked {
        char *key;
        web_reply *reply;
    } places[OPEN_RESPONSES_PLACES]; /* the oldest first */
    size_t count;
} open_responses;

void open_responses_open(open_responses *lot);
void open_responses_close(open_responses *lot);

/* Takes the reply from the call's arena; the oldest makes room. */
void open_responses_leave(open_responses *lot, const web_call *call, const char *key,
                          web_reply *reply);

/* Gives the call's arena the reply with this key that is closest before `offset`, or NULL. */
web_reply *open_responses_take(open_responses *lot, const web_call *call, const char *key,
                               uint64_t offset);

#endif
