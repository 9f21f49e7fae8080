#include "mapping.h"

#include <internal/thread.h>
#include <sys/mman.h>

#define HUGE_PAGE_BYTES (2 << 20)

#ifndef MADV_POPULATE_WRITE
#define MADV_POPULATE_WRITE 23 /* from Linux 5.14 on; it changes no value */
#endif

/* From the end, since the host fills the start. A page at a time holds up no other mapping. */
static void *touch_pages(void *user)
{
    mapping *memory = user;
    for (size_t end = memory->bytes / HUGE_PAGE_BYTES * HUGE_PAGE_BYTES;
         end > 0 && !memory->is_closing; end -= HUGE_PAGE_BYTES)
        if (madvise(memory->start + end - HUGE_PAGE_BYTES, HUGE_PAGE_BYTES, MADV_POPULATE_WRITE) !=
            0)
            break;
    return NULL;
}

bool mapping_open(mapping *memory, size_t bytes, bool has_spare_core)
{
    void *start = mmap(NULL, bytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (start == MAP_FAILED)
        return false;
    madvise(start, bytes, MADV_HUGEPAGE); /* only a hint */
    memory->start = start;
    memory->bytes = bytes;
    if (has_spare_core && bytes > 8 * HUGE_PAGE_BYTES)
        memory->has_toucher = thread_create_deaf(&memory->toucher, touch_pages, memory) == 0;
    return true;
}

void mapping_close(mapping *memory)
{
    memory->is_closing = true;
    if (memory->has_toucher)
        pthread_join(memory->toucher, NULL);
    if (memory->start)
        munmap(memory->start, memory->bytes);
    *memory = (mapping){0};
}
