#include "upload.h"

th_status upload_whole(void *store, const th_request *request, const th_write *write,
                       const void *data, th_error *error)
{
    void *upload = NULL;
    th_status status = upload_begin(store, request, write, &upload, error);
    if (upload) {
        status = upload_part(upload, request, 0, data, write->bytes, error);
        if (status == TH_OK)
            status = upload_finish(upload, request, write, error);
        upload_close(upload, request);
    }
    return status == TH_NOT_FOUND ? TH_RETRY : status; /* the temporary file was lost */
}
