/* Finds the text that `source` and `split` mean. */
#ifndef WIKITEXT_TEXT_FILE_H
#define WIKITEXT_TEXT_FILE_H

#include "dataset/stream.h"

/* The stream gives UTF-8. The caller frees `*url`, after closing `*stream`, also after a failure.
 */
th_status text_file_open(const th_dataset_context *context, char **url, byte_stream **stream,
                         th_error *error);

#endif
