/* What the parts of backends_cuda share. */
#ifndef TESTS_BACKENDS_CUDA_SUITE_H
#define TESTS_BACKENDS_CUDA_SUITE_H

#include "comparison.h"

extern const char *module_path;

void open_cuda(runner *on, const trial *tried);
outcome run_on(const runner *on, const trial *tried, bool accumulate);

/* Each returns the number of tests that failed. */
int run_device_tests(void);
int run_nccl_test(void);

#endif
