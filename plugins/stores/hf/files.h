/* The slots `stat` and `read`. A file's version is its hash: SHA-256 for a large one, else Git's.
 */
#ifndef HF_FILES_H
#define HF_FILES_H

#include <trainhost/plugin.h>

th_status file_stat(void *store, const th_request *request, th_object *object, th_error *error);
th_status file_read(void *store, const th_request *request, const char *version, uint64_t offset,
                    uint64_t bytes, void *buffer, th_error *error);

#endif
