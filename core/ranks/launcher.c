#include "ranks/launcher.h"

#include "base/value.h"
#include "ranks/team.h"

#include <limits.h>

/* The innermost first: mpirun may itself run inside a step of Slurm's. A batch script has
 * SLURM_NTASKS, but only srun's tasks have the step's count. */
static const struct {
    const char *count;
    const char *rank;
    const char *unless;
} launchers[] = {
    {"OMPI_COMM_WORLD_SIZE", "OMPI_COMM_WORLD_RANK", NULL},
    {"PMI_SIZE", "PMI_RANK", "SLURM_PTY_PORT"},
    {"SLURM_STEP_NUM_TASKS", "SLURM_PROCID", "SLURM_PTY_PORT"}, /* the shell of `srun --pty` */
};

/* -1 where it is no number. */
static int read_number(const char *name)
{
    const char *text = getenv(name);
    char *end;
    long number = text ? strtol(text, &end, 10) : -1;
    return text && *text && !*end && number >= 0 && number <= INT_MAX ? (int)number : -1;
}

launch launcher_find(void)
{
    for (size_t i = 0; i < TH_COUNT(launchers); i++) {
        const launch found = {read_number(launchers[i].rank), read_number(launchers[i].count)};
        if (found.rank >= 0 && found.rank < found.count &&
            !(launchers[i].unless && getenv(launchers[i].unless)))
            return found;
    }
    return (launch){0, 1};
}

th_status launcher_settle(const char *asked, th_error *error)
{
    const th_option *number = TH_OPTION("ranks", TH_OPTION_INTEGER, "", .range = "[1, 65536]");
    int started = launcher_find().count;
    value count = {.integer = started};
    if (asked && value_parse(number, asked, &count, error) != TH_OK)
        return th_fail(error, TH_INVALID, "-n %s: %s", text_excerpt(asked).text, error->message);
    if (started > 1 && count.integer > 1 && count.integer != started)
        return th_fail(error, TH_INVALID, "-n %s: a launcher has started %d ranks; leave out -n",
                       asked, started);
    team_expect((int)count.integer);
    return TH_OK;
}

bool launcher_bound_unasked(void)
{
    static const char *const choices[] = {
        "OMPI_MCA_hwloc_base_binding_policy", "OMPI_MCA_hwloc_base_cpu_set",
        "OMPI_MCA_hwloc_base_cpu_list",       "OMPI_MCA_orte_rankfile",
        "OMPI_MCA_rmaps_rank_file_path",      "OMPI_MCA_rmaps_base_cpus_per_rank"};
    for (size_t i = 0; i < TH_COUNT(choices); i++)
        if (getenv(choices[i]))
            return false;
    const char *mapping = getenv("OMPI_MCA_rmaps_base_mapping_policy");
    return getenv("OMPI_COMM_WORLD_SIZE") && !(mapping && strcasestr(mapping, ":pe="));
}
