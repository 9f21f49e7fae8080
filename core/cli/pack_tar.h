/* Builds a tar in memory: ustar, with a PAX header where a name is long. Times and owners are
 * zero, so equal files give equal bytes. */
#ifndef CORE_CLI_PACK_TAR_H
#define CORE_CLI_PACK_TAR_H

#include "base/text.h"

#define TAR_END_BYTES 1024

/* What a file takes in a tar. */
uint64_t tar_file_bytes(const char *name, uint64_t bytes);

/* These write at `at` and return what follows. A file is below 8 GiB. */
char *tar_put_file(char *at, const char *name, const void *content, uint64_t bytes);
char *tar_put_end(char *at);

#endif
