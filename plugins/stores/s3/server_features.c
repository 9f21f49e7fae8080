#include "server_features.h"

void features_open(features *server, bool is_aws, bool wants_checksums)
{
    server->proven = is_aws ? FEATURE_CRCS | FEATURE_CONDITIONS : 0;
    server->refused = wants_checksums ? 0 : FEATURE_CRCS;
    server->turn = (pthread_mutex_t)PTHREAD_MUTEX_INITIALIZER;
}

void features_miss(features *server, const web_call *call, atomic_uint *set, unsigned missing)
{
    *set |= missing;
    server->proven &= ~missing;
    if (!(missing & FEATURE_CONDITIONS) || atomic_exchange(&server->warned, true))
        return;
    call->client->host->say(
        TH_LEVEL_WARNING,
        web_format(call->arena,
                   "%s: the server %s conditional writes, so trainhost looks before it writes. Two "
                   "starts of one run at the same moment may then both go on, and overwrite each "
                   "other's checkpoints: start a run only once at a time",
                   call->client->section, set == &server->refused ? "has no" : "ignores"));
}
