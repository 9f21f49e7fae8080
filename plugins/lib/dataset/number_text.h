/* Numbers that are written as text. */
#ifndef DATASETS_NUMBER_TEXT_H
#define DATASETS_NUMBER_TEXT_H

#include "json_span.h"

/* Reads one number, several with white space or commas between them, or JSON's lists, which may
 * nest. `true` and `false` are 1 and 0. The array lies in `memory`, and is of int64 where
 * `may_be_whole` and no number is written as a real. Messages complete "the field ...". */
th_status number_text_read(json_span text, bool may_be_whole, byte_buffer *memory, th_array *array,
                           th_error *error);

#endif
