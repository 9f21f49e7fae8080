/* The loggers' files, which a thread sends to the store. */
#ifndef CORE_LOG_LOG_FILES_H
#define CORE_LOG_LOG_FILES_H

#include "checkpoint/attempt.h"

typedef struct log_files log_files;

log_files *log_files_new(const attempt *start);
const th_log_files *log_files_table(const log_files *logs);
th_status log_files_start(log_files *logs, th_error *error);

/* Any thread. Stores all that was appended; what fails is tried again by the next flush. */
th_status log_files_flush(log_files *logs, th_error *error);

/* Ends the thread, flushes, and frees. NULL is allowed. */
th_status log_files_close(log_files *logs, th_error *error);

#endif
