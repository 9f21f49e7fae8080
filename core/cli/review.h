/* What a report keeps of an evaluation's samples: the confusion matrix, and the worst mistakes. */
#ifndef CORE_CLI_REVIEW_H
#define CORE_CLI_REVIEW_H

#include "thumbnail.h"
#include "train/job.h"

#define MOST_MISTAKES 48

typedef struct confusion {
    int64_t actual, predicted, count;
} confusion;

/* The cells of a row that are not 0. */
typedef LIST(confusion) confusion_row;

/* A text that the task has no use for is NULL. */
typedef struct mistake {
    double badness;
    char *key, *remark;
    char *actual, *predicted; /* the classes' names */
    buffer pictures[3];       /* PNG files, or empty: the input, and under each of the masks */
} mistake;

/* Zeroed, it is empty. It must not move while it watches. */
typedef struct review {
    job *work;
    sample_watcher watcher;
    confusion_row *rows;          /* one a class; NULL where the task counts nothing */
    mistake worst[MOST_MISTAKES]; /* the worst first */
    int64_t mistakes;             /* of all samples */
    thumbnailer drawing;
} review;

/* Before job_build: has each evaluated sample reviewed by the task. */
void review_watch(review *seen, job *work);
void review_free(review *seen);

/* The class's name, or else its number. The caller frees it. */
char *review_class_label(const review *seen, int64_t number);

#endif
