/* A model's output: holding it to a shape, and printing its best classes. */
#ifndef PLUGINS_LIB_TASK_SCORES_H
#define PLUGINS_LIB_TASK_SCORES_H

#include "ir/shapes.h"

/* Whatever their types. */
bool has_dims(th_value value, th_shape shape);

TH_PRINTF(2, 3) void objective_refuse(const th_objective *objective, const char *format, ...);

/* Refuses the model unless its scores have this shape; `advice` ends the message. */
void scores_expect(const th_objective *objective, th_value scores, th_shape shape,
                   const char *advice);

/* Opens an object in a list, and gives it the class's number and name. */
void prediction_open_class(const th_prediction *prediction, int64_t number);

/* Lists the `most` classes with the highest scores, the lower class first among equals. `logits`
 * is [K], and with `is_exclusive` the probabilities are its softmax, and else its sigmoids. */
th_status prediction_list_best(const th_prediction *prediction, const char *key,
                               const th_array *logits, int64_t most, bool is_exclusive,
                               th_error *error);

#endif
