/* All that the backend asks of oneDNN, 2.x or 3.x.
 *
 * Every call runs on one thread, inside a task of parallel_for. So what it computes cannot depend
 * on how many threads OpenMP grants, and it works on a piece that is still in that thread's cache.
 */
#ifndef CPU_ONEDNN_H
#define CPU_ONEDNN_H

#include "instruction_sets.h"

typedef struct onednn onednn;

/* `cap` holds oneDNN to an instruction set, unless this process has used it already. */
th_status onednn_open(instruction_set cap, int threads, onednn **library, th_error *error);
/* Frees the convolutions too. */
void onednn_close(onednn *library);

/* The version, and the instruction set that it uses. */
void onednn_describe(char *text, size_t size);

/* One pass of a convolution over one sample's pixels. The library owns it. */
typedef struct onednn_convolution onednn_convolution;

/* `w` has the channels as they are padded. */
th_status onednn_convolution_create(onednn *library, const window *w, pass which,
                                    onednn_convolution **result, th_error *error);

/* Of the weights or their gradient in the layout that oneDNN chose. */
int64_t onednn_convolution_packed_floats(const onednn_convolution *convolution);
int64_t onednn_convolution_scratch_floats(const onednn_convolution *convolution);

/* From [O, C, KH, KW] to packed; for PASS_BACKWARD_WEIGHTS, back. */
bool onednn_convolution_reorder(const onednn_convolution *convolution, int thread, float *plain,
                                float *packed, float *scratch);

/* Of x, the packed weights and y, or their gradients, computes the one that the pass is for. */
bool onednn_convolution_run(const onednn_convolution *convolution, int thread, float *x,
                            float *packed, float *y, float *scratch);

#endif
