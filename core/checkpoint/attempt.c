#include "checkpoint/attempt.h"

#include "base/message.h"
#include "base/nonce.h"
#include "config/url.h"

#define NONCE_WITHIN 128 /* bytes of a claim, whose identity may be huge */

static phrase attempt_file(int64_t number)
{
    phrase name;
    snprintf(name.text, sizeof name.text, ATTEMPTS_FOLDER "/%" PRId64, number);
    return name;
}

th_status attempt_find_highest(storage *stores, const char *folder, int64_t *number,
                               th_error *error)
{
    char *url = url_join(folder, ATTEMPTS_FOLDER);
    listing entries = {0};
    th_status status = storage_list(stores, url, false, &entries, error);
    *number = 0;
    for (size_t i = 0; i < entries.count; i++) {
        char *rest;
        int64_t found = strtoll(entries.items[i].name, &rest, 10);
        if (!*rest && found < INT32_MAX)
            *number = MAX(*number, found);
    }
    listing_free(&entries);
    free(url);
    return status;
}

th_status attempt_find_last(storage *stores, const char *folder, int64_t *number, json_t **identity,
                            th_error *error)
{
    *identity = NULL;
    TH_TRY(attempt_find_highest(stores, folder, number, error));
    for (int64_t tried = *number; tried > 0 && !*identity; tried--) {
        json_t *claim;
        th_status status =
            layout_read_json(stores, folder, attempt_file(tried).text, &claim, error);
        if (status == TH_NOT_FOUND)
            break;
        if (status == TH_DAMAGED)
            message_warning("%s", error->message);
        else
            TH_TRY(status);
        *identity = json_incref(json_object_get(claim, "identity"));
        json_decref(claim);
    }
    return TH_OK;
}

/* The claim's nonce, or a new one where the claim is missing or damaged, as `*found` tells. */
static th_status read_nonce(const attempt *start, int64_t number, phrase *nonce, bool *found,
                            th_error *error)
{
    json_t *claim = NULL;
    th_status status =
        layout_read_json(start->stores, start->folder, attempt_file(number).text, &claim, error);
    const char *stored = json_member_text(claim, "nonce");
    *nonce = nonce_new();
    size_t digits = strlen(nonce->text);
    *found = stored && strlen(stored) == digits && strspn(stored, "0123456789abcdef") == digits;
    if (*found)
        memcpy(nonce->text, stored, digits);
    json_decref(claim);
    return status == TH_NOT_FOUND || status == TH_DAMAGED ? TH_OK : status;
}

static th_status write_claim(const attempt *start, const json_t *identity, uint32_t condition,
                             th_error *error)
{
    char machine[256] = "";
    gethostname(machine, sizeof machine - 1);
    json_t *claim = json_pack("{si ss so sI so}", "format", FORMAT_VERSION, "nonce",
                              start->nonce.text, "host", json_printable(machine), "time",
                              (json_int_t)time(NULL), "identity", json_incref((json_t *)identity));
    return layout_write_text(start->stores, start->folder, attempt_file(start->number).text,
                             json_take_text(claim, JSON_INDENT(1)), condition, NULL, error);
}

/* Leaves the claim's description in `*claim`. */
static th_status verify_claim(const attempt *start, th_object *claim, th_error *error)
{
    char *url = url_join(start->folder, attempt_file(start->number).text);
    char head[NONCE_WITHIN + 1] = "";
    th_status status = storage_stat(start->stores, url, claim, error);
    bool is_known =
        status == TH_OK && *claim->version && text_equal(claim->version, start->claim.version);
    if (status == TH_OK && !is_known)
        status = storage_read(start->stores, url, claim, 0, MIN(claim->bytes, NONCE_WITHIN), head,
                              error);
    free(url);
    if (status == TH_NOT_FOUND || status == TH_CONFLICT ||
        (status == TH_OK && !is_known && !strstr(head, start->nonce.text)))
        return th_fail(error, TH_CONFLICT,
                       "%s: has been deleted%s since this start began, so it stops", start->folder,
                       status == TH_NOT_FOUND ? "" : " and taken by another run");
    return status;
}

th_status attempt_claim(attempt *start, const json_t *identity, th_error *error)
{
    start->nonce = nonce_new();
    TH_TRY(write_claim(start, identity, TH_WRITE_IF_ABSENT, error));
    th_object claim;
    TH_TRY(verify_claim(start, &claim, error));
    start->claim = claim;
    return TH_OK;
}

th_status attempt_update(const attempt *start, const json_t *identity, th_error *error)
{
    TH_TRY(attempt_check_claim(start, error));
    return write_claim(start, identity, TH_WRITE_ALWAYS, error);
}

th_status attempt_run_id(const attempt *start, phrase *id, th_error *error)
{
    bool found = false;
    for (int64_t number = 1; number <= start->number && !found; number++)
        TH_TRY(read_nonce(start, number, id, &found, error));
    return TH_OK;
}

th_status attempt_check_claim(const attempt *start, th_error *error)
{
    th_object claim;
    return verify_claim(start, &claim, error);
}

th_status attempt_check(const attempt *start, th_error *error)
{
    TH_TRY(attempt_check_claim(start, error));
    th_object later;
    th_status status = layout_stat(start->stores, start->folder,
                                   attempt_file(start->number + 1).text, &later, error);
    if (status == TH_OK)
        return th_fail(error, TH_CONFLICT,
                       "%s: a newer start (attempt %" PRId64 ") has taken this run over, so this "
                       "one stops",
                       start->folder, start->number + 1);
    return status == TH_NOT_FOUND ? TH_OK : status;
}
