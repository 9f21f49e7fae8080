#include "sagemaker_pipe.h"

#include "base/message.h"
#include "base/process.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <ftw.h>
#include <internal/clock.h>
#include <inttypes.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>

#define RECORD_MAGIC 0xced7230aU
#define LENGTH_BITS 29       /* the three above say which part of a record this is */
#define FILE_BYTES (4 * KIB) /* what a file takes beside its content, at most */
#define PREFIX "trainhost-pipes-"
#define FRESH_SECONDS 60
#define APPEARANCE_SECONDS 120
#define TO_THE_END UINT64_MAX

static int remove_entry(const char *path, const struct stat *about, int kind, struct FTW *place)
{
    (void)about, (void)kind;
    return place->level > 0 ? remove(path) : 0;
}

static void empty_folder(const char *folder)
{
    nftw(folder, remove_entry, 8, FTW_DEPTH | FTW_PHYS);
}

static th_status fail_to_keep(const char *path, th_error *error)
{
    return th_fail(error, TH_FAILED,
                   "cannot keep a pipe's data in %s: %s; set cache.dir to a folder with room", path,
                   strerror(errno));
}

/* The same for the processes that lock `gate`, and for no other job or host that shares a folder.
 */
static char *name_folder(const char *parent, int gate)
{
    struct stat about = {0};
    fstat(gate, &about);
    return text_format("%s/" PREFIX "%.8s-%jx-%jx", parent, process_boot().text,
                       (uintmax_t)about.st_dev, (uintmax_t)about.st_ino);
}

static int open_folder(const char *path)
{
    return open(path, O_RDONLY | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC);
}

/* A change of lock that fails gives up the old one, so the last to try succeeds. */
static void remove_if_unused(const char *path, int folder)
{
    if (flock(folder, LOCK_EX | LOCK_NB) == 0) {
        empty_folder(path);
        rmdir(path);
    }
    close(folder);
}

/* Of jobs that were killed. A new folder may not be locked yet. */
static void remove_leftovers(const char *parent)
{
    DIR *entries = opendir(parent);
    for (const struct dirent *one; entries && (one = readdir(entries));) {
        char *path = text_format("%s/%s", parent, one->d_name);
        struct stat about;
        bool is_old = text_after(one->d_name, PREFIX) && stat(path, &about) == 0 &&
                      time(NULL) - about.st_mtime > FRESH_SECONDS;
        int folder = is_old ? open_folder(path) : -1;
        if (folder >= 0)
            remove_if_unused(path, folder);
        free(path);
    }
    if (entries)
        closedir(entries);
}

th_status spool_open(spool *kept, const char *channels, const char *cache_dir, uint64_t limit,
                     th_error *error)
{
    const char *parent = cache_dir ? cache_dir : "/dev/shm";
    int gate = open(channels, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    *kept = (spool){.folder = name_folder(parent, gate), .hold = -1, .gate = gate, .limit = limit};
    if (gate < 0 || flock(gate, LOCK_EX) != 0)
        return th_fail(error, TH_FAILED, "%s: %s", channels, strerror(errno));
    mkdir(parent, 0777);
    remove_leftovers(parent);
    mkdir(kept->folder, 0700);
    kept->hold = open_folder(kept->folder);
    if (kept->hold < 0)
        return fail_to_keep(kept->folder, error);
    kept->is_first = flock(kept->hold, LOCK_EX | LOCK_NB) == 0;
    if (kept->is_first)
        empty_folder(kept->folder);
    return flock(kept->hold, LOCK_SH) == 0 ? TH_OK : fail_to_keep(kept->folder, error);
}

void spool_share(spool *kept)
{
    if (kept->folder && kept->gate >= 0)
        close(kept->gate);
    kept->gate = -1;
}

void spool_close(spool *kept)
{
    if (kept->folder && kept->hold >= 0)
        remove_if_unused(kept->folder, kept->hold);
    spool_share(kept);
    free(kept->folder);
    *kept = (spool){0};
}

typedef struct reading {
    spool *kept;
    const char *folder;
    FILE *pipe;
    uint64_t offset;
    FILE *file; /* being written, or NULL */
    int64_t files;
} reading;

static th_status fail_inside_record(const reading *from, th_error *error)
{
    return th_fail(error, TH_RETRY, "it ends inside a record, after %s bytes",
                   text_number((int64_t)from->offset).text);
}

/* An object without bytes, such as a folder's marker, makes no file. */
static th_status keep(reading *from, const void *data, size_t bytes, th_error *error)
{
    spool *kept = from->kept;
    kept->bytes += bytes + (from->file ? 0 : FILE_BYTES);
    if (kept->bytes > kept->limit)
        return th_fail(error, TH_INVALID,
                       "a pipe can be neither shuffled nor resumed, so it must fit the cache, "
                       "whose limit is %s; raise cache.limit, " PIPE_REMEDY,
                       text_bytes(kept->limit).text);
    if (!from->file) {
        char *path = text_format("%s/%09" PRId64, from->folder, from->files++);
        from->file = fopen(path, "wxe");
        free(path);
    }
    bool written = from->file && fwrite(data, 1, bytes, from->file) == bytes;
    return written ? TH_OK : fail_to_keep(from->folder, error);
}

static th_status end_file(reading *from, th_error *error)
{
    bool failed = from->file && fclose(from->file) != 0;
    from->file = NULL;
    return failed ? fail_to_keep(from->folder, error) : TH_OK;
}

static size_t take(reading *from, void *into, size_t bytes)
{
    size_t got = fread(into, 1, bytes, from->pipe);
    from->offset += got;
    return got;
}

static th_status copy(reading *from, uint64_t bytes, th_error *error)
{
    char chunk[64 * KIB];
    for (uint64_t left = bytes; left > 0;) {
        size_t got = take(from, chunk, (size_t)MIN(left, sizeof chunk));
        if (got == 0)
            return bytes == TO_THE_END ? TH_OK : fail_inside_record(from, error);
        TH_TRY(keep(from, chunk, got, error));
        left -= got;
    }
    return TH_OK;
}

static th_status copy_records(reading *from, th_error *error)
{
    bool goes_on = false; /* a part of the same record follows */
    for (;;) {
        uint32_t head[2], padding;
        size_t got = take(from, head, sizeof head);
        if (got < sizeof head)
            return got == 0 && !goes_on ? TH_OK : fail_inside_record(from, error);
        if (head[0] != RECORD_MAGIC)
            return th_fail(error, TH_INVALID,
                           "no record of RecordIO begins at byte %s; check its RecordWrapperType",
                           text_number((int64_t)(from->offset - got)).text);
        uint32_t bytes = head[1] & ((1U << LENGTH_BITS) - 1), part = head[1] >> LENGTH_BITS;
        TH_TRY(copy(from, bytes, error));
        if (take(from, &padding, -bytes % 4) != -bytes % 4)
            return fail_inside_record(from, error);
        goes_on = part == 1 || part == 2;
        if (!goes_on)
            TH_TRY(end_file(from, error));
    }
}

static th_status copy_pipe(reading *from, const char *path, bool in_records, th_error *error)
{
    double began = clock_now();
    while (!(from->pipe = fopen(path, "re"))) {
        if (errno != ENOENT || clock_now() - began > APPEARANCE_SECONDS)
            return th_fail(error, TH_FAILED, "%s: %s", path, strerror(errno));
        clock_sleep(0.05);
    }
    th_status status = in_records ? copy_records(from, error) : copy(from, TO_THE_END, error);
    if (ferror(from->pipe))
        status = th_fail(error, TH_RETRY, "%s: %s", path, strerror(errno));
    fclose(from->pipe);
    th_error closing;
    th_status closed = end_file(from, status == TH_OK ? error : &closing);
    TH_TRY(status == TH_OK ? closed : status);
    return from->files ? TH_OK : th_fail(error, TH_INVALID, "it is empty; check its S3 prefix");
}

th_status spool_take(spool *kept, const char *channels, const char *name, bool in_records,
                     th_error *error)
{
    char *folder = text_format("%s/%s", kept->folder, name);
    char *pipe = text_format("%s/%s_0", channels, name);
    th_status status = TH_OK;
    if (kept->is_first && access(folder, F_OK) != 0) {
        message_info("reading the Pipe channel %s into the cache", name);
        reading from = {.kept = kept, .folder = folder};
        status = mkdir(folder, 0700) == 0 ? copy_pipe(&from, pipe, in_records, error)
                                          : fail_to_keep(folder, error);
    }
    free(pipe);
    free(folder);
    return status == TH_OK
               ? TH_OK
               : th_fail(error, status, "the channel %s is in Pipe mode: %s", name, error->message);
}
