#include "ranks/cores.h"

#include "base/machine.h"
#include "ranks/launcher.h"
#include "ranks/team.h"

#include <sched.h>
#include <unistd.h>

typedef struct seat {
    phrase machine;
    cpu_set_t cores;
} seat;

/* A rank's threads as it is bound, and on all the launcher's cores. */
typedef struct offer {
    int bound;
    int unbound;
    int sharers;
} offer;

static int threads;
static int most_sharers = 1;

/* The launcher makes each rank a process group, whose first process may be a script around us. */
static pid_t find_launcher(void)
{
    char *path = text_format("/proc/%d/stat", getpgrp());
    FILE *file = fopen(path, "re");
    free(path);
    char line[256] = ""; /* id (name) state parent ... */
    const char *name_end = file && fgets(line, sizeof line, file) ? strrchr(line, ')') : NULL;
    if (file)
        fclose(file);
    return name_end && strlen(name_end) > 4 ? (pid_t)strtol(name_end + 4, NULL, 10) : getppid();
}

static int count_overlaps(const seat *own)
{
    int count = 0;
    for (int rank = 0; rank < team_count(); rank++) {
        const seat *other = team_parcel(rank).data;
        cpu_set_t both;
        CPU_AND(&both, &own->cores, &other->cores);
        count += text_equal(own->machine.text, other->machine.text) && CPU_COUNT(&both);
    }
    return count;
}

th_status cores_share(th_error *error)
{
    bool may_unbind = launcher_bound_unasked() && launcher_find().count == team_count();
    if (team_count() == 1 && !may_unbind)
        return TH_OK;
    seat own = {.machine = team_machine()};
    sched_getaffinity(0, sizeof own.cores, &own.cores);
    TH_TRY(team_meet(TH_OK, &own, sizeof own, error));

    int local = (int)team_place()->local_count;
    offer mine = {.sharers = local};
    int overlaps = count_overlaps(&own);
    mine.bound = mine.unbound = machine_core_share(&own.cores, MIN(overlaps, local), local);
    cpu_set_t wide = own.cores;
    if (may_unbind && sched_getaffinity(find_launcher(), sizeof wide, &wide) == 0)
        mine.unbound = MAX(machine_core_share(&wide, local, local), mine.bound);
    TH_TRY(team_meet(TH_OK, &mine, sizeof mine, error));

    threads = mine.unbound;
    for (int rank = 0; rank < team_count(); rank++) {
        const offer *other = team_parcel(rank).data;
        threads = MIN(threads, other->unbound);
        most_sharers = MAX(most_sharers, other->sharers);
    }
    if (threads > mine.bound)
        sched_setaffinity(0, sizeof wide, &wide);
    return TH_OK;
}

int cores_per_rank(void)
{
    return threads ? threads : machine_cores();
}

int cores_most_sharers(void)
{
    return most_sharers;
}
