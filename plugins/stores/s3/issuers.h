/* The services and programs that issue temporary credentials. */
#ifndef S3_ISSUERS_H
#define S3_ISSUERS_H

#include "profile.h"
#include "web/refresh.h"

typedef struct role {
    const char *arn;
    const char *session_name; /* these three may be "" */
    const char *external_id;
    const char *seconds;
} role;

/* Replaces `credentials` with the role's. */
th_status issuer_assume_role(const web_call *call, const role *wanted,
                             web_credentials *credentials);
th_status issuer_web_identity(const web_call *call, const role *wanted, const char *token_file,
                              web_credentials *fresh);

/* ECS, EKS Pod Identity and SageMaker name their endpoint in the environment. */
bool issuer_has_container(void);
th_status issuer_container(const web_call *call, web_credentials *fresh);

/* EC2's metadata service. */
th_status issuer_instance(const web_call *call, const profile *settings, web_credentials *fresh);

th_status issuer_process(const web_call *call, const char *command, web_credentials *fresh);

/* AWS's own command, which keeps the session that the command `log_in` began. */
th_status issuer_log_in(const web_call *call, const char *profile_name, const char *log_in,
                        web_credentials *fresh);

#endif
