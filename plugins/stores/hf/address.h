/* What follows "hf://": [TYPE/]OWNER/NAME[@REVISION][/PATH]. */
#ifndef HF_ADDRESS_H
#define HF_ADDRESS_H

#include "web/text.h"

typedef struct hf_address {
    const char *repository; /* as in the Hub's pages: "OWNER/NAME" or "datasets/OWNER/NAME" */
    bool is_model;
    const char *revision; /* unescaped; "main" where the URL has none */
    const char *path;     /* within the repository; may be empty */
} hf_address;

th_status address_parse(web_arena *arena, const char *text, hf_address *address, th_error *error);

/* "/api/models/OWNER/NAME" */
const char *address_api(web_arena *arena, const hf_address *address);

#endif
