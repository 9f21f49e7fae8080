/* trainhost predict, for each kind of input. They print a line for each sample. */
#ifndef CORE_CLI_PREDICT_H
#define CORE_CLI_PREDICT_H

#include "printer.h"
#include "stored_model.h"

/* `urls` are files and folders. */
th_status predict_images(stored_model *model, const text_list *urls, printer *out, th_error *error);

/* `text` is one sample, or NULL. `urls` are tables, and .txt files with a sample a line. */
th_status predict_rows(stored_model *model, const char *text, const text_list *urls, printer *out,
                       th_error *error);

#endif
