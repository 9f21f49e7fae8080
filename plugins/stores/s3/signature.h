/* AWS Signature Version 4. */
#ifndef S3_SIGNATURE_H
#define S3_SIGNATURE_H

#include "web/refresh.h"

/* Signs the request's URL and every header that it has. The URL is already canonical: escaped
 * once, its query sorted, and each parameter with a '='. A body with a CRC-32C header is not
 * hashed as well. Anonymous credentials leave the request as it is. */
void signature_add(web_arena *arena, web_request *request, const web_credentials *credentials,
                   const char *region, const char *service);

#endif
