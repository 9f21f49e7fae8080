#ifndef HF_LISTING_H
#define HF_LISTING_H

#include "web/arena.h"

/* The slot `list`. */
th_status listing_visit(void *store, const th_request *request, uint32_t recursive, th_visit visit,
                        void *user, th_error *error);

/* The query of the page that a Link header calls the next, or "". */
const char *listing_next_query(web_arena *arena, const char *links);

#endif
