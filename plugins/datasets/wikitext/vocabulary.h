/* Words, numbered in the order in which they were added. */
#ifndef WIKITEXT_VOCABULARY_H
#define WIKITEXT_VOCABULARY_H

#include "dataset/bytes.h"

/* Zeroed, it is empty. */
typedef struct vocabulary {
    string_list words;
    uint32_t *slots; /* a hash table of ids plus one, at most half full */
    uint64_t slot_count;
    uint64_t bytes; /* about what it takes of memory */
    uint64_t hash;  /* of all the words, in order */
} vocabulary;

/* The word's id, or -1. */
int64_t vocabulary_find(const vocabulary *known, const char *word);

/* The word gets the next id. */
th_status vocabulary_add(vocabulary *known, const char *word, th_error *error);

void vocabulary_free(vocabulary *known);

#endif
