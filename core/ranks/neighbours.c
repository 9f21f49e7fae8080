#include "ranks/neighbours.h"

#include "base/checksum.h"
#include "base/message.h"
#include "ranks/team.h"

#include <errno.h>
#include <fcntl.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

/* Every rank makes a file, and all take that of the lowest among them. */
typedef struct offer {
    uint64_t device;
    uint64_t inode;
    int32_t process;
    int32_t file;    /* or -1 */
    int32_t failure; /* why, as errno */
    uint32_t purpose;
    phrase machine; /* empty for a rank that takes no part */
} offer;

static offer make_offer(const char *purpose, uint64_t bytes)
{
    offer own = {.process = getpid(),
                 .file = memfd_create("trainhost", MFD_CLOEXEC),
                 .purpose = checksum_crc32c(0, purpose, strlen(purpose)),
                 .machine = team_machine()};
    struct stat about;
    if (own.file >= 0 && ftruncate(own.file, (off_t)bytes) == 0 && fstat(own.file, &about) == 0) {
        own.device = about.st_dev;
        own.inode = about.st_ino;
    } else {
        own.failure = errno;
    }
    return own;
}

/* -1, with errno. In another container the same numbers may name some other file. */
static int take_offer(const offer *lowest)
{
    char path[64];
    snprintf(path, sizeof path, "/proc/%d/fd/%d", lowest->process, lowest->file);
    struct stat about;
    errno = lowest->failure;
    if (errno || stat(path, &about) != 0)
        return -1;
    errno = ESRCH;
    return about.st_dev == lowest->device && about.st_ino == lowest->inode
               ? open(path, O_RDWR | O_CLOEXEC)
               : -1;
}

/* The lowest rank that shares with this one, itself included; -1 where no other does. */
static int find_lowest(const offer *own)
{
    for (int rank = 0; rank < team_count() && *own->machine.text; rank++) {
        const offer *other = team_parcel(rank).data;
        if (rank != team_rank() && other->purpose == own->purpose &&
            text_equal(other->machine.text, own->machine.text))
            return MIN(rank, team_rank());
    }
    return -1;
}

th_status neighbours_share_memory(const char *purpose, uint64_t bytes, int *file, th_error *error)
{
    *file = -1;
    if (team_count() == 1)
        return TH_OK;
    const offer own = purpose ? make_offer(purpose, bytes) : (offer){.file = -1};
    th_status status = team_meet(TH_OK, &own, sizeof own, error);
    int lowest = status == TH_OK ? find_lowest(&own) : -1;
    if (lowest == team_rank() && !own.failure) {
        *file = own.file;
        return TH_OK;
    }
    if (lowest >= 0 && (*file = take_offer(team_parcel(lowest).data)) < 0)
        message_warning("the ranks of a machine cannot share memory (%s), so each fetches all that "
                        "it needs; they can share a [cache] dir",
                        strerror(errno));
    if (own.file >= 0)
        close(own.file);
    return status;
}
