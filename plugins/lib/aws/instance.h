/* The services that give a machine or a container its role's credentials. */
#ifndef AWS_INSTANCE_H
#define AWS_INSTANCE_H

#include "web/refresh.h"

#define AWS_METADATA_DISABLED "AWS_EC2_METADATA_DISABLED"

/* Takes the JSON that those services and a credential_process give; false where it has no keys. */
bool aws_take_keys(const web_call *call, const char *text, web_credentials *fresh);

/* Sets `text` to the body of a 2xx. `source` is for messages. */
th_status aws_ask_machine(const web_call *call, web_request request, const char *source,
                          const char **text);

/* Whether the firmware says so, and the look-up is not turned off. */
bool aws_is_on_instance(web_arena *arena);

/* A visit to EC2's metadata service. The caller sets the first two members. */
typedef struct aws_instance {
    const char *token_url; /* "" for version 1, which has no token */
    bool needs_token;      /* else it goes on without one that does not come */
    const char *token;
    bool token_is_lost; /* its request got no reply */
    bool answered;
} aws_instance;

/* Comes before the other two. */
th_status aws_instance_log_in(const web_call *call, aws_instance *service);
th_status aws_instance_get(const web_call *call, aws_instance *service, const char *url,
                           const char **text);

/* `roles_url` lists the instance's role. */
th_status aws_instance_role(const web_call *call, aws_instance *service, const char *roles_url,
                            web_credentials *fresh);

#endif
