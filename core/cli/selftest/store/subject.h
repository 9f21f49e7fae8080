/* The store under test. Each function is one slot of its table, called again after TH_RETRY and
 * with nothing else of the host in between. Names are relative to the folder being tested. */
#ifndef CORE_CLI_SELFTEST_STORE_SUBJECT_H
#define CORE_CLI_SELFTEST_STORE_SUBJECT_H

#include "../selftest.h"
#include "storage/instance.h"

/* Fails the check, with the store's message, unless the last call gave this status. */
void expect(th_status wanted, th_status status);

/* Returns `status`, with this thread's last message in `error`. */
th_status explained(th_status status, th_error *error);

/* Makes this the last call's message, and returns TH_FAILED. */
th_status subject_fault(const char *message);

#define skip_without(slot)                                                                         \
    (subject_store()->plugin->store.slot ? (void)0 : check_skip("it has no `" #slot "`"))

th_status subject_open(storage *stores, const char *folder, th_error *error);
void subject_enter(const char *folder);
const char *subject_url(const char *name);

/* The checks overwrite and remove, so the folder may hold nothing but given/. */
th_status subject_require_unused(th_error *error);

const instance *subject_store(void);

/* The checks' data: byte i is i % 251, for more than LARGE_BYTES. Each offset gives other content.
 */
#define LARGE_BYTES (2 * PART_BYTES + 300001)
const char *pattern(size_t offset);

/* Lives as long as the suite. Any thread. */
TH_PRINTF(1, 2) const char *name_of(const char *format, ...);

th_write write_of(const void *data, uint64_t bytes, uint32_t condition, const char *version);

th_status subject_stat(const char *name, th_object *object);
th_status subject_read(const char *name, const char *version, uint64_t offset, uint64_t bytes,
                       void *into);
th_status subject_put(const char *name, const char *text, uint32_t condition, const char *version);
th_status subject_remove(const char *name);
th_status subject_append(const char *name, uint64_t offset, const char *text);
th_status subject_visit(const char *folder, bool recursive, th_visit visit, void *user);
th_status subject_sweep(const char *folder, int32_t (*wanted)(void *user, const char *name),
                        void *user);

typedef struct subject_upload {
    const char *name;
    const char *data;
    th_write write;
    void *handle;
} subject_upload;

th_status subject_begin(subject_upload *upload, const char *name, const char *data, th_write write);
th_status subject_part(const subject_upload *upload, uint32_t index);
th_status subject_finish(const subject_upload *upload);
void subject_end(const subject_upload *upload);

/* The listing as the host gathers it. */
th_status subject_list(const char *folder, bool recursive, listing *entries);

/* These fail the check unless all is well. */
void expect_content(const char *name, const void *data, uint64_t bytes);
void expect_text(const char *name, const char *text);
void expect_absent(const char *name);
th_object stat_of(const char *name);

/* `names` is the listing, sorted and joined with '|'; a folder's name ends in '/'. */
void expect_listing(const char *folder, bool recursive, const char *names);

/* The groups of checks. The first tells whether the others can be run. */
bool check_reading(void);
void check_writing(void);
void check_listing(void);
void check_uploading(void);

#endif
