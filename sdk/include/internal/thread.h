#ifndef INTERNAL_THREAD_H
#define INTERNAL_THREAD_H

#include <pthread.h>
#include <signal.h>

/* pthread_create, for a thread that is born with every signal blocked. */
static inline int thread_create_deaf(pthread_t *thread, void *(*run)(void *), void *argument)
{
    sigset_t all, before;
    sigfillset(&all);
    pthread_sigmask(SIG_SETMASK, &all, &before);
    int failure = pthread_create(thread, NULL, run, argument);
    pthread_sigmask(SIG_SETMASK, &before, NULL);
    return failure;
}

#endif
