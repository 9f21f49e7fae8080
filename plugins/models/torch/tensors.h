/* Reads the tensors that a config of weights or constants lists. */
#ifndef TORCH_TENSORS_H
#define TORCH_TENSORS_H

#include "package.h"

/* Fills a list that has only its `config`. `folder` is "weights" or "constants". */
th_status tensors_read(tensor_list *all, zip_file *zip, const char *folder, th_error *error);
void tensors_free(tensor_list *all);

#endif
