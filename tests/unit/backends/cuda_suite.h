/* What the parts of backends_cuda share. */
#ifndef TESTS_BACKENDS_CUDA_SUITE_H
#define TESTS_BACKENDS_CUDA_SUITE_H

#include "comparison.h"

extern const char *module_path;
extern uint32_t local_rank; /* it picks the GPU */

void open_cuda(runner *on, const trial *tried);
outcome run_on(const runner *on, const trial *tried, bool accumulate);

/* Returns the number of tests that failed. */
int run_device_tests(void);

#define NOT_RUN 77 /* the exit status where the machine lacks what a part needs */

/* Returns an exit status. */
int run_nccl_tests(void);

#endif
