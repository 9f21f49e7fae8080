#include "train/overwrite_guard.h"

#include "base/message.h"
#include "checkpoint/attempt.h"
#include "config/url.h"
#include "storage/replace.h"
#include "train/model_folder.h"

static th_status check_result(const job *work, const char *name, bool is_first, th_error *error)
{
    const char *folder = work->config.folder;
    th_object model;
    th_status status = layout_stat(work->stores, folder, name, &model, error);
    if (status != TH_OK)
        return status == TH_NOT_FOUND ? TH_OK : status;
    if (is_first) { /* unless another start has come and finished meanwhile */
        int64_t last;
        json_t *identity;
        status = attempt_find_last(work->stores, folder, &last, &identity, error);
        json_decref(identity);
        if (status != TH_OK || last)
            return status;
        return th_fail(error, TH_INVALID,
                       "%s/%s: is there, and this new run would replace it; move it "
                       "away, or choose another [run] name",
                       folder, name);
    }
    message_warning(
        "%s: has no checkpoint, so the run starts over, and will replace its %s at the end", folder,
        name);
    return TH_OK;
}

th_status overwrite_guard_check(const job *work, bool is_first, th_error *error)
{
    TH_TRY(check_result(work, MODEL_FILE, is_first, error));
    if (work->engine.variables.lora_scale)
        TH_TRY(check_result(work, ADAPTER_WEIGHTS, is_first, error));
    if (!is_first)
        return TH_OK;
    TH_TRY(model_folder_check(work, error));
    char *url = url_join(work->config.folder, CONFIG_FILE);
    th_status status = replace_check(work->stores, url, CONFIG_MARK, "run's own record", error);
    free(url);
    return status;
}
