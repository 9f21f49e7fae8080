/* The slots of th_store that write. */
#ifndef STORES_UPLOAD_H
#define STORES_UPLOAD_H

#include <trainhost/plugin.h>

/* Each store that links this library defines these five. */
th_status upload_begin(void *store, const th_request *request, const th_write *write, void **handle,
                       th_error *error);
th_status upload_part(void *handle, const th_request *request, uint32_t index, const void *data,
                      uint64_t bytes, th_error *error);
th_status upload_finish(void *handle, const th_request *request, const th_write *write,
                        th_error *error);
void upload_close(void *handle, const th_request *request);
th_status upload_append(void *store, const th_request *request, uint64_t offset, const void *data,
                        uint64_t bytes, th_error *error);

/* `put`, as an upload of one part. */
th_status upload_whole(void *store, const th_request *request, const th_write *write,
                       const void *data, th_error *error);

#endif
