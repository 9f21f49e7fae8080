/* Cuts UTF-8 text as Python does with `for line in file: line.split() + ["<eos>"]`. */
#ifndef WIKITEXT_WORDS_H
#define WIKITEXT_WORDS_H

#include "dataset/stream.h"

/* Takes one word, of valid UTF-8. A failure's message gets the URL and the line in front. */
typedef th_status (*word_taker)(void *user, const char *word, th_error *error);

th_status words_read(byte_stream *stream, word_taker take, void *user, th_error *error);

#endif
