/* The slots of th_io that read an object. */
#ifndef CORE_STORAGE_READER_H
#define CORE_STORAGE_READER_H

#include "storage/io.h"

/* What a reader holds at most. An object of up to this size is verified before its first byte is
 * handed on, and a larger one before its last window is. */
#define READER_WINDOW_BYTES (16 * MIB)

/* What all of a process's readers together may have fetched before they are read. */
#define READERS_AHEAD_BYTES (32 * MIB)

th_status reader_open(const th_io *table, const char *url, th_reader **opened, th_error *error);
th_status reader_read(th_reader *reader, void *into, uint64_t bytes, uint64_t *got,
                      th_error *error);
void reader_close(th_reader *reader);
th_status reader_read_range(const th_io *table, const char *url, const th_object *object,
                            uint64_t offset, uint64_t bytes, void *into, th_error *error);

#endif
