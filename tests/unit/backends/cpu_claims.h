/* What the cpu backend alone claims or joins, against the reference on the decompositions. */
#ifndef TESTS_BACKENDS_CPU_CLAIMS_H
#define TESTS_BACKENDS_CPU_CLAIMS_H

#include "trial.h"

/* Returns how many failed. */
int cpu_claims_run(subject on);

#endif
