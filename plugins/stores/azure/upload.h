/* The slots that write. A large blob is sent as blocks, and appears when their list is. */
#ifndef AZURE_UPLOAD_H
#define AZURE_UPLOAD_H

#include <trainhost/plugin.h>

#define UPLOAD_MOST_BLOCKS 50000

th_status upload_whole(void *store, const th_request *request, const th_write *write,
                       const void *data, th_error *error);

th_status upload_begin(void *store, const th_request *request, const th_write *write, void **begun,
                       th_error *error);
th_status upload_part(void *instance, const th_request *request, uint32_t index, const void *data,
                      uint64_t bytes, th_error *error);
th_status upload_finish(void *instance, const th_request *request, const th_write *write,
                        th_error *error);
void upload_close(void *instance, const th_request *request);

#endif
