#include "train/stored_identity.h"

#include "checkpoint/locate.h"
#include "config/url.h"

th_status stored_identity_of_checkpoint(storage *stores, const run_config *config, json_t **stored,
                                        th_error *error)
{
    char *own = url_join(config->folder, CHECKPOINTS_FOLDER);
    checkpoint saved;
    th_status status = locate_latest(&saved, stores, own, READ_STATE, error);
    if (status == TH_NOT_FOUND && config->resume_url)
        status = locate_url(&saved, stores, config->resume_url, READ_STATE, error);
    else if (status == TH_NOT_FOUND)
        status = TH_OK;
    *stored = json_incref(json_object_get(saved.state, "identity"));
    checkpoint_close(&saved);
    free(own);
    return status;
}
