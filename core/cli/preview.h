/* A batch as one picture: each sample's images, and its mask beside them or its target below. */
#ifndef CORE_CLI_PREVIEW_H
#define CORE_CLI_PREVIEW_H

#include "data/loader.h"
#include "storage/storage.h"

/* Writes a PNG file, of a batch that is not empty. TH_INVALID where no input is an image. */
th_status preview_write(storage *stores, const split *data, const batch *samples, const char *url,
                        th_error *error);

#endif
