/* AWS Signature Version 4. */
#ifndef AWS_SIGNATURE_H
#define AWS_SIGNATURE_H

#include "web/refresh.h"

#define AWS_BODY_HASH "x-amz-content-sha256"

/* Signs the request's URL and every header that it has. The URL is already canonical: escaped
 * once, its query sorted, and each parameter with a '='. The body is hashed, unless the request
 * has AWS_BODY_HASH already. Anonymous credentials leave the request as it is. */
void aws_sign(web_arena *arena, web_request *request, const web_credentials *credentials,
              const char *region, const char *service);

#endif
