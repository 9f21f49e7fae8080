/* What can be said of a file before its inputs are known. */
#ifndef TORCH_SURVEY_H
#define TORCH_SURVEY_H

#include "package.h"

/* Refuses it, with all the operators that are missing, or where it cannot tell what evaluation
 * does. */
th_status survey(const package *file, bool *is_in_evaluation_mode, th_error *error);

#endif
