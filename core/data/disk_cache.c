#include "data/disk_cache.h"

#include "base/message.h"
#include "base/nonce.h"
#include "base/random.h"
#include "base/secret.h"
#include "config/url.h"
#include "ranks/team.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <internal/clock.h>
#include <sys/file.h>
#include <sys/mman.h>
#include <sys/stat.h>

#define FINISHED ".trainhost-shard"
#define UNFINISHED ".trainhost-part"
/* An empty file; a turn is a lock on the byte at a shard's key. */
#define TURNS ".trainhost-turns"
#define MOST_TURN_SECONDS 300
#define TURN_POLL_SECONDS 0.01
#define MANY_FILES 256     /* from which room is claimed in advance */
#define ADVANCE_SHARE 16   /* one part in so many of the folder, for a split on all ranks */
#define HELD_SECONDS 86400 /* a held file is dated so far ahead */

static uint64_t source_key(const source *data)
{
    const component *dataset = &data->config->dataset;
    uint64_t key = random_of_text(random_of_text(PACKED_SHARD_VERSION, TRAINHOST_VERSION),
                                  dataset->plugin->name);
    for (const th_option *const *declared = dataset->plugin->options; *declared; declared++) {
        char *text = option_canonical(options_find(dataset->options, (*declared)->name));
        key = random_of_text(key, text);
        free(text);
    }
    key = random_bits(key, data->config->target_kind);
    for (int64_t i = 0; data->info.class_names && i < data->info.classes; i++)
        key = random_of_text(key, data->info.class_names[i]);
    return key;
}

th_status disk_cache_open(disk_cache *files, const options *cache, const source *data,
                          th_error *error)
{
    const char *named = options_text(cache, "dir");
    *files = (disk_cache){.limit = (uint64_t)options_integer(cache, "limit")};
    if (!named)
        return TH_OK;
    files->folder = url_path(named);
    files->key = source_key(data);
    for (char *slash = files->folder; *slash && (slash = strchr(slash + 1, '/'));) {
        *slash = 0;
        mkdir(files->folder, 0777);
        *slash = '/';
    }
    if (url_scheme_bytes(named))
        options_problem(cache, "dir", "it must be a local folder");
    else if ((mkdir(files->folder, 0777) != 0 && errno != EEXIST) ||
             access(files->folder, W_OK | X_OK) != 0)
        options_problem(cache, "dir", "%s; without it the cache is memory", strerror(errno));
    return settings_report(cache->owner, error);
}

void disk_cache_close(disk_cache *files)
{
    if (files->advance_path) {
        unlink(files->advance_path);
        close(files->advance_file);
        free(files->advance_path);
    }
    free(files->folder);
    *files = (disk_cache){0};
}

static uint64_t shard_key(const disk_cache *files, const shard *one)
{
    char *url = secret_redact(one->url); /* a presigned one changes */
    uint64_t key = random_of_text(random_of_text(random_of_text(files->key, url), one->fingerprint),
                                  one->version);
    free(url);
    return key;
}

static char *file_of(const disk_cache *files, const shard *one)
{
    return text_format("%s/%016" PRIx64 FINISHED, files->folder, shard_key(files, one));
}

int disk_cache_begin_turn(const disk_cache *files, const shard *wanted,
                          const _Atomic bool *cancelled)
{
    if (!files->folder || team_place()->local_count == 1)
        return -1;
    char *path = text_format("%s/" TURNS, files->folder);
    int turn = open(path, O_RDWR | O_CREAT | O_CLOEXEC, 0666);
    free(path);
    const struct flock byte = {
        .l_type = F_WRLCK, .l_start = (off_t)(shard_key(files, wanted) >> 2), .l_len = 1};
    double deadline = clock_now() + MOST_TURN_SECONDS;
    while (turn >= 0 && fcntl(turn, F_OFD_SETLK, &byte) != 0 && errno == EAGAIN && !*cancelled &&
           clock_now() < deadline)
        clock_sleep(TURN_POLL_SECONDS);
    return turn;
}

void disk_cache_end_turn(int turn)
{
    if (turn >= 0)
        close(turn);
}

/* The mapping keeps the file's lock after the descriptor is closed. */
static bool map_file(int file, packed_shard *records)
{
    struct stat about;
    if (fstat(file, &about) != 0)
        return false;
    void *data = mmap(NULL, (size_t)about.st_size, PROT_READ, MAP_SHARED, file, 0);
    if (data != MAP_FAILED)
        *records =
            (packed_shard){data, (uint64_t)about.st_size, (uint64_t)about.st_size, .is_file = true};
    return data != MAP_FAILED;
}

bool disk_cache_find(disk_cache *files, const shard *wanted, packed_shard *records)
{
    if (!files->folder)
        return false;
    char *path = file_of(files, wanted);
    int file = open(path, O_RDONLY | O_CLOEXEC);
    bool found = file >= 0 && flock(file, LOCK_SH) == 0 && map_file(file, records);
    if (found && (!packed_shard_is_whole(records) ||
                  (wanted->samples >= 0 && wanted->samples != packed_shard_count(records)))) {
        packed_shard_free(records);
        unlink(path);
        found = false;
    }
    if (found)
        futimens(file, NULL);
    if (file >= 0)
        close(file);
    free(path);
    return found;
}

bool disk_cache_view(const disk_cache *files, const shard *wanted, uint64_t bytes,
                     packed_shard *view)
{
    char *path = file_of(files, wanted);
    int file = open(path, O_RDONLY | O_CLOEXEC);
    bool found = file >= 0 && map_file(file, view) && view->bytes == bytes;
    if (!found)
        packed_shard_free(view);
    if (file >= 0)
        close(file);
    free(path);
    return found;
}

void disk_cache_hold(const disk_cache *files, const shard *wanted, bool held)
{
    char *path = file_of(files, wanted);
    const struct timespec later = clock_timespec(clock_since_1970() + HELD_SECONDS);
    utimensat(AT_FDCWD, path, held ? (struct timespec[]){later, later} : NULL, 0);
    free(path);
}

uint64_t disk_cache_slack(const disk_cache *files, int64_t shard_count, uint64_t limit)
{
    return files->folder && shard_count >= MANY_FILES ? 2 * (limit / ADVANCE_SHARE) : 0;
}

typedef struct shelved {
    char *name;
    uint64_t bytes;
    double used_at; /* 0 for an unfinished one */
} shelved;

static int compare_oldest_first(const void *left, const void *right)
{
    double a = ((const shelved *)left)->used_at;
    double b = ((const shelved *)right)->used_at;
    return (a > b) - (a < b);
}

static bool remove_unless_used(int folder, const char *name)
{
    int file = openat(folder, name, O_RDONLY | O_CLOEXEC);
    bool removed =
        file >= 0 && flock(file, LOCK_EX | LOCK_NB) == 0 && unlinkat(folder, name, 0) == 0;
    if (file >= 0)
        close(file);
    return removed;
}

typedef struct inventory {
    LIST(shelved) files; /* the oldest first */
    uint64_t bytes;
} inventory;

static inventory count_files(DIR *folder)
{
    inventory all = {0};
    struct stat about;
    for (const struct dirent *each; (each = readdir(folder));) {
        bool finished = text_ends_with(each->d_name, FINISHED);
        if ((!finished && !text_ends_with(each->d_name, UNFINISHED)) ||
            fstatat(dirfd(folder), each->d_name, &about, 0) != 0)
            continue;
        double used_at = (double)about.st_mtim.tv_sec + 1e-9 * (double)about.st_mtim.tv_nsec;
        *list_add(&all.files) =
            (shelved){text_copy(each->d_name), (uint64_t)about.st_size, finished ? used_at : 0};
        all.bytes += (uint64_t)about.st_size;
    }
    if (all.files.count)
        qsort(all.files.items, all.files.count, sizeof(shelved), compare_oldest_first);
    return all;
}

/* Returns the bytes that are left. What a killed job left unfinished goes in any case. */
static uint64_t clear_out(DIR *folder, inventory *all, uint64_t most_bytes)
{
    for (size_t i = 0; i < all->files.count; i++) {
        const shelved *each = &all->files.items[i];
        if ((all->bytes > most_bytes || each->used_at == 0) &&
            remove_unless_used(dirfd(folder), each->name))
            all->bytes -= each->bytes;
        free(each->name);
    }
    free(all->files.items);
    return all->bytes;
}

static char *unfinished_path(const disk_cache *files)
{
    return text_format("%s/%s" UNFINISHED, files->folder, nonce_new().text);
}

/* A locked file of the full length, so that other jobs count it; or -1. */
static int create_locked(const char *path, uint64_t bytes)
{
    int file = open(path, O_RDWR | O_CREAT | O_EXCL | O_CLOEXEC, 0666);
    if (file < 0 || (flock(file, LOCK_SH) == 0 && ftruncate(file, (off_t)bytes) == 0))
        return file;
    int failure = errno;
    close(file);
    errno = failure;
    return -1;
}

/* Where that fails there is none, which only costs time. */
static void set_advance(disk_cache *files, uint64_t bytes)
{
    if (bytes && !files->advance_path) {
        files->advance_path = unfinished_path(files);
        files->advance_file = create_locked(files->advance_path, 0);
    }
    bool claimed = files->advance_path && ftruncate(files->advance_file, (off_t)bytes) == 0;
    files->advance = claimed ? bytes : 0;
}

/* Under the folder's lock. */
static bool make_room(disk_cache *files, DIR *folder, uint64_t bytes)
{
    if (bytes <= files->advance) {
        set_advance(files, files->advance - bytes);
        return true;
    }
    if (files->refusals_left > 0) {
        files->refusals_left--;
        return false;
    }
    set_advance(files, 0);
    inventory all = count_files(folder);
    bool is_large = all.files.count >= MANY_FILES;
    uint64_t advance =
        is_large ? MIN(all.bytes, files->limit) / ADVANCE_SHARE / team_place()->local_count : 0;
    bytes += clear_out(folder, &all, files->limit - MIN(bytes + advance, files->limit));
    if (bytes <= files->limit)
        set_advance(files, MIN(advance, files->limit - bytes));
    else if (is_large)
        files->refusals_left = all.files.count / ADVANCE_SHARE;
    return bytes <= files->limit;
}

/* As create_locked, with errno 0 for no room. */
static int claim_room(disk_cache *files, const char *path, uint64_t bytes)
{
    DIR *folder = opendir(files->folder);
    if (!folder)
        return -1;
    int file = -1;
    int failure = flock(dirfd(folder), LOCK_EX) == 0 ? 0 : errno;
    if (!failure && make_room(files, folder, bytes) && (file = create_locked(path, bytes)) < 0)
        failure = errno;
    closedir(folder);
    errno = failure;
    return file;
}

static bool write_all(int file, const packed_shard *records)
{
    for (uint64_t done = 0; done < records->bytes;) {
        ssize_t written = write(file, records->data + done, records->bytes - done);
        if (written <= 0)
            return false;
        done += (uint64_t)written;
    }
    return true;
}

/* Under the folder's lock, so that no count of its files misses this one or sees it twice. */
static bool publish(const disk_cache *files, const char *unfinished, const char *path)
{
    int folder = open(files->folder, O_RDONLY | O_CLOEXEC);
    bool renamed = folder >= 0 && flock(folder, LOCK_EX) == 0 && rename(unfinished, path) == 0;
    if (folder >= 0)
        close(folder);
    return renamed;
}

void disk_cache_keep(disk_cache *files, const shard *read, packed_shard *records)
{
    if (!files->folder)
        return;
    char *unfinished = unfinished_path(files);
    char *path = file_of(files, read);
    int file = claim_room(files, unfinished, records->bytes);
    packed_shard mapped;
    if (file >= 0 && write_all(file, records) && publish(files, unfinished, path) &&
        map_file(file, &mapped)) {
        packed_shard_free(records);
        *records = mapped;
    } else {
        int failure = errno;
        if (failure && !files->has_warned) {
            files->has_warned = true;
            message_warning("%s: %s; shards stay in memory instead", files->folder,
                            strerror(failure));
        }
        unlink(unfinished);
    }
    if (file >= 0)
        close(file);
    free(path);
    free(unfinished);
}
