/* What is known of a blob, and the slots `stat`, `read` and `remove`. */
#ifndef AZURE_BLOBS_H
#define AZURE_BLOBS_H

#include "exchange.h"

/* Azure keeps no CRC-32C, so a blob that we write has this metadata. */
#define CHECKSUM_NAME "crc32c"

/* Its value. It repeats the length and the Content-MD5, which may be "", since a program that
 * rewrites the blob may keep the metadata. */
const char *blob_checksum_note(web_arena *arena, uint32_t crc32c, uint64_t bytes, const char *md5);

/* As Content-MD5 has it; "" where OpenSSL offers no MD5. */
const char *blob_md5(web_arena *arena, const void *data, uint64_t bytes);

/* From its properties, as a reply's headers or a listing give them. */
th_object blob_describe(web_arena *arena, const char *length, const char *etag, const char *md5,
                        const char *note);

th_status blob_stat(void *store, const th_request *request, th_object *object, th_error *error);
th_status blob_read(void *store, const th_request *request, const char *version, uint64_t offset,
                    uint64_t bytes, void *buffer, th_error *error);
th_status blob_remove(void *store, const th_request *request, th_error *error);

#endif
