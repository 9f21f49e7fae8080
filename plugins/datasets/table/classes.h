#ifndef TABLE_CLASSES_H
#define TABLE_CLASSES_H

#include "findings.h"

/* Before the files are read. The first that has names gives them: the option, [train], the file. */
th_status classes_begin(choice *chosen, const th_dataset_context *context, th_error *error);

/* Afterwards: numbers the names that the files hold, and declares the classes. */
th_status classes_settle(choice *chosen, const th_dataset_context *context, const string_list *urls,
                         const findings *found, th_dataset_info *info, th_error *error);

#endif
