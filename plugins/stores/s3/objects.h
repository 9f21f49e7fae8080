/* The slots of th_store that take one request for one object. */
#ifndef S3_OBJECTS_H
#define S3_OBJECTS_H

#include "exchange.h"

th_status object_stat(void *store, const th_request *request, th_object *object, th_error *error);
th_status object_read(void *store, const th_request *request, const char *version, uint64_t offset,
                      uint64_t bytes, void *buffer, th_error *error);
th_status object_remove(void *store, const th_request *request, th_error *error);

/* Begins an exchange that writes or removes the request's object. */
th_status object_begin_change(const web_call *call, const char *method, exchange *operation);

/* Asks about the request's object. */
th_status object_head(const web_call *call, exchange *operation);

#endif
