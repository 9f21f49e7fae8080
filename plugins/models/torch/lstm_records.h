/* PyTorch 2.9 and 2.10 record an LSTM's last states as [layers, 1, N, H], although they are
 * [layers, N, H] when the program runs, and carry that axis on through what follows. */
#ifndef TORCH_LSTM_RECORDS_H
#define TORCH_LSTM_RECORDS_H

#include "package.h"

/* Takes the axis out of the graph's records, or refuses where it cannot follow it. */
th_status lstm_records_mend(const json_t *graph, th_error *error);

#endif
