/* A Pipe channel's first epoch, kept as files. Those can be shuffled and read again, and the pipe
 * cannot. */
#ifndef CORE_CLI_SAGEMAKER_PIPE_H
#define CORE_CLI_SAGEMAKER_PIPE_H

#include "base/text.h"

#define PIPE_REMEDY                                                                                \
    "or set the hyperparameter of its source to the data's s3:// URL, which streams too, or use "  \
    "File or FastFile mode"

/* The folder of those files, which the processes of a job on one machine share. Zeroed, it is
 * closed. */
typedef struct spool {
    char *folder;
    int hold;      /* a shared lock on it */
    int gate;      /* keeps the others waiting until it is filled */
    bool is_first; /* so this process fills it */
    uint64_t limit;
    uint64_t bytes;
} spool;

/* `channels` is the folder of the pipes, and `cache_dir` NULL for memory. The caller closes it,
 * also after a failure. */
th_status spool_open(spool *kept, const char *channels, const char *cache_dir, uint64_t limit,
                     th_error *error);

/* Reads the channel into FOLDER/NAME/, unless that is done: a file for each record of RecordIO, or
 * else one for all. */
th_status spool_take(spool *kept, const char *channels, const char *name, bool in_records,
                     th_error *error);

/* Lets the others in, once all channels are taken. */
void spool_share(spool *kept);

/* The last process removes the folder. */
void spool_close(spool *kept);

#endif
