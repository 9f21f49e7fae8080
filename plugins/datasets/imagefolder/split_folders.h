/* Notices a source that is the parent of train/ and val/, and so one level too high. */
#ifndef IMAGEFOLDER_SPLIT_FOLDERS_H
#define IMAGEFOLDER_SPLIT_FOLDERS_H

#include "catalog.h"

/* TH_INVALID where the folders of the sorted files look like splits. */
th_status split_folders_refuse(const catalog *images, const char *source, th_error *error);

#endif
