/* A program's inputs and outputs, as those of a model. */
#ifndef TORCH_SIGNATURE_H
#define TORCH_SIGNATURE_H

#include "interpret.h"

/* Declares the state_dict, and binds it, the constants and the data to the program's inputs. */
void signature_bind_inputs(block *in, const package *file, const exported_program *program,
                           th_scope root, const th_model_context *context);

/* Names the outputs, and returns the first. */
th_value signature_give_outputs(block *in, const exported_program *program,
                                const th_model_context *context);

/* The scores that the first output has for each sample or position; 0 where it does not say. */
int64_t signature_classes(const exported_program *program);

#endif
