/* Amazon S3, and the servers that speak its protocol. */
#include "commit.h"
#include "listing.h"
#include "objects.h"
#include "upload.h"

static const th_option *const options[] = {
    TH_OPTION("endpoint", TH_OPTION_TEXT, "the server's URL, where it is not AWS"),
    TH_OPTION("region", TH_OPTION_TEXT, "the buckets' region; without it, each bucket's is found"),
    TH_OPTION("profile", TH_OPTION_TEXT, "a profile of ~/.aws/config and ~/.aws/credentials"),
    TH_OPTION("credentials", TH_OPTION_CHOICE,
              "auto looks where AWS's tools do; local likewise, but asks no metadata service",
              .fallback = "auto", .choices = "auto|local|anonymous|instance"),
    TH_OPTION("sts_endpoint", TH_OPTION_TEXT, "the URL at which roles are assumed"),
    TH_OPTION("addressing", TH_OPTION_CHOICE,
              "the bucket goes in the path or the host name; auto is virtual on AWS alone",
              .fallback = "auto", .choices = "auto|path|virtual"),
    TH_OPTION("checksums", TH_OPTION_BOOL, "use CRC-32C headers, where the server takes them",
              .fallback = "true"),
    TH_OPTION("requester_pays", TH_OPTION_BOOL, "accept the charges of a requester-pays bucket",
              .fallback = "false"),
    TH_OPTION("sse", TH_OPTION_CHOICE, "the encryption to ask for; else the bucket's default",
              .choices = "AES256|aws:kms|aws:kms:dsse"),
    TH_OPTION("sse_kms_key_id", TH_OPTION_TEXT, "the KMS key's id, ARN or alias; implies aws:kms"),
    WEB_CA_BUNDLE_OPTION,
    NULL,
};

static const th_store table = {
    .size = sizeof table,
    .create = store_create,
    .destroy = store_destroy,
    .stat = object_stat,
    .read = object_read,
    .list = listing_visit,
    .put = commit_put,
    .remove = object_remove,
    .upload_begin = upload_begin,
    .upload_part = upload_part,
    .upload_finish = upload_finish,
    .upload_close = upload_close,
    .sweep = listing_sweep,
};

TH_EXPORT(TH_PLUGIN(.kind = TH_KIND_STORE, .name = "s3", .options = options, .table = &table,
                    .summary = "Amazon S3 and compatible servers"))
