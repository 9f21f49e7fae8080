/* The slots of th_store for a multipart upload. */
#ifndef S3_UPLOAD_H
#define S3_UPLOAD_H

#include "web/client.h"

th_status upload_begin(void *store, const th_request *request, const th_write *write, void **upload,
                       th_error *error);
th_status upload_part(void *upload, const th_request *request, uint32_t index, const void *data,
                      uint64_t bytes, th_error *error);
th_status upload_finish(void *upload, const th_request *request, const th_write *write,
                        th_error *error);
void upload_close(void *upload, const th_request *request);

/* Discards an open upload in the call's bucket. TH_NOT_FOUND where there is no such one. */
th_status upload_abort(const web_call *call, const char *key, const char *id);

#endif
