/* What one reading of a whole file finds, which the host keeps for later starts. */
#ifndef TABLE_FINDINGS_H
#define TABLE_FINDINGS_H

#include "choice.h"
#include "number_cell.h"

typedef struct counted_part {
    table_part part;
    int64_t samples; /* its rows, less those that are left out */
} counted_part;

typedef struct findings {
    byte_buffer parts; /* of counted_part */
    decimal_marks marks;
    int64_t longest;       /* of the rows' ids, up to `block` */
    int64_t highest_class; /* of the labels that are numbers; -1 where there is none */
    json_t *names;         /* the labels that are names, as its keys, with their first lines */
    int input_has_reals, target_has_numbers, target_has_reals, is_packed;
} findings;

/* As bytes_hash. */
static inline uint64_t numbers_hash(uint64_t hash, const uint64_t *numbers, size_t count)
{
    for (size_t index = 0; index < count; index++) {
        uint8_t bytes[sizeof *numbers];
        hash = bytes_hash(hash, memcpy(bytes, &numbers[index], sizeof bytes), sizeof bytes);
    }
    return hash;
}

/* Any thread. Recalls them, or reads the file. The caller frees them, also after a failure. */
th_status findings_get(findings *found, choice *chosen, const th_survey *survey, const char *url,
                       table *file, th_error *error);
void findings_free(findings *found);

#endif
