/* The storage account: where it is, and the secret that the settings give for it. */
#ifndef AZURE_ACCOUNT_H
#define AZURE_ACCOUNT_H

#include "web/text.h"

/* What is absent is "". */
typedef struct azure_account {
    const char *name;
    const char *endpoint; /* without a closing slash */
    const char *key;      /* in base64 */
    const char *sas;      /* a query, without its '?' */
    const char *source;   /* of the key or the SAS, for messages */
} azure_account;

/* From the options, and else the environment. */
th_status account_find(web_arena *arena, const th_options *options, azure_account *account,
                       th_error *error);

/* Reads "Name=value;...". Its messages quote nothing of the text. */
th_status account_parse(web_arena *arena, const char *text, const char *source,
                        azure_account *account, th_error *error);

#endif
