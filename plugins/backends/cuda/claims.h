/* Which composites the backend runs whole. For attention that is for cuDNN to say. */
#ifndef CUDA_CLAIMS_H
#define CUDA_CLAIMS_H

#include <trainhost/backend.h>

/* The slots of th_backend. */
void claims_prepare(const th_backend_context *context);
bool claims_node(const th_program *program, const th_node *node, uint32_t precision);

#endif
