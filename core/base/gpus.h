/* What the machine shows of NVIDIA's GPUs, without their driver's libraries. */
#ifndef CORE_BASE_GPUS_H
#define CORE_BASE_GPUS_H

#include <stdbool.h>

#define GPUS_VARIABLE "CUDA_VISIBLE_DEVICES"

/* Whether that variable names none. */
bool gpus_are_hidden(void);

/* Whether there is one, working or not, that a container was not meant to go without. */
bool gpus_are_present(void);

#endif
