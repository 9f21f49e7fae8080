/* What the parts of backends_cuda share. */
#ifndef TESTS_BACKENDS_CUDA_SUITE_H
#define TESTS_BACKENDS_CUDA_SUITE_H

#include "comparison.h"

extern const char *module_path;
extern uint32_t precision;
extern uint32_t local_rank; /* it picks the GPU */

claim_rule *cuda_claims(void);
th_status create_cuda(runner *on, const variables *all, th_error *error);
void open_cuda(runner *on, const trial *tried);
outcome run_on(const runner *on, const trial *tried, bool accumulate);

/* The length of the difference, as a share of the expected length. */
double distance(const float *got, const float *expected, int64_t count);

bool has_operation(const trial *tried, uint32_t operation);
uint32_t kind_of(const test_case *described);
/* Against the reference: the first in fp32, and the second in a precision that rounds. */
void check_program(const test_case *described, uint32_t kind, int exposed, uint64_t seed);
void check_rounded(const test_case *described, uint64_t seed);
bool survives_rounding(const test_case *described);

/* These return the number of tests that failed. */
int run_attention_tests(void);
int run_device_tests(void);
int run_loss_head_tests(void);
int run_primitive_tests(void);

#define NOT_RUN 77 /* the exit status where the machine lacks what a part needs */

/* Returns an exit status. */
int run_nccl_tests(void);

#endif
