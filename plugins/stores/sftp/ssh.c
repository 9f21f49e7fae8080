#include "ssh.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

/* These come first, so they win over ssh's configuration files. */
static const char *const fixed_arguments[] = {
    "ssh",
    "-oBatchMode=yes",
    "-oStrictHostKeyChecking=yes",
    "-oNoHostAuthenticationForLocalhost=no",
    "-oUpdateHostKeys=no",
    "-oControlMaster=no", /* one of ours would take the others along when it ends */
    "-oClearAllForwardings=yes",
    "-oForwardAgent=no",
    "-oForwardX11=no",
    "-oPermitLocalCommand=no",
    "-oRemoteCommand=none",
    "-oRequestTTY=no",
    "-oServerAliveInterval=30",
    "-oLogLevel=ERROR",
    "-s",
};

/* ssh splits an option's value at spaces and expands %x and ${NAME}; it cannot escape the last. */
static th_status file_argument(const th_store_context *context, const char *option,
                               const char *keyword, char **argument, th_error *error)
{
    const char *path = th_option_text(context->options, option);
    if (!path || !*path)
        return TH_OK;
    if (strstr(path, "${") || strpbrk(path, "\r\n"))
        return th_fail(error, TH_INVALID, "%s: ssh cannot take a path with \"${\" or a line break",
                       option);
    if (path[0] != '~' && access(path, R_OK) != 0)
        return th_fail(error, TH_INVALID, "%s: cannot read \"%s\": %s", option, path,
                       strerror(errno));

    char *end = *argument = malloc(sizeof "-o=\"\"" + strlen(keyword) + 2 * strlen(path));
    if (!end)
        return th_fail(error, TH_NO_MEMORY, "out of memory");
    end += sprintf(end, "-o%s=\"", keyword);
    for (; *path; *end++ = *path++)
        if (strchr("%\"\\", *path))
            *end++ = *path == '%' ? '%' : '\\';
    memcpy(end, "\"", 2);
    return TH_OK;
}

th_status ssh_configure(ssh_settings *settings, const th_store_context *context, th_error *error)
{
    settings->section = strdup(context->name);
    if (!settings->section)
        return th_fail(error, TH_NO_MEMORY, "out of memory");
    TH_TRY(
        file_argument(context, "identity_file", "IdentityFile", &settings->identity_file, error));
    return file_argument(context, "known_hosts", "UserKnownHostsFile", &settings->known_hosts,
                         error);
}

void ssh_release(ssh_settings *settings)
{
    free(settings->section);
    free(settings->identity_file);
    free(settings->known_hosts);
}

th_status ssh_start(const ssh_settings *settings, const destination *server, child_process **child,
                    th_error *error)
{
    /* A connection that the user has opened may be the only way past a second factor. But it was
     * not made with the keys of the options. */
    bool has_own_keys = settings->identity_file || settings->known_hosts;
    const char *pairs[][2] = {
        {has_own_keys ? "-S" : NULL, "none"},
        {settings->identity_file, "-oIdentitiesOnly=yes"},
        {settings->known_hosts, "-oGlobalKnownHostsFile=/dev/null"},
        {*server->user ? "-l" : NULL, server->user},
        {*server->port ? "-p" : NULL, server->port},
        {"--", server->host},
        {"sftp", NULL},
    };
    const char *arguments[TH_COUNT(fixed_arguments) + 2 * TH_COUNT(pairs)];
    memcpy(arguments, fixed_arguments, sizeof fixed_arguments);
    size_t count = TH_COUNT(fixed_arguments);
    for (size_t index = 0; index < TH_COUNT(pairs); index++)
        if (pairs[index][0]) {
            arguments[count++] = pairs[index][0];
            arguments[count++] = pairs[index][1];
        }

    int failure = child_start(arguments, child);
    if (failure == ENOENT)
        return th_fail(error, TH_FAILED, "there is no `ssh` on the PATH; install openssh-client");
    if (failure)
        return th_fail(error, failure == EAGAIN ? TH_RETRY : TH_FAILED, "cannot run ssh: %s",
                       strerror(failure));
    return TH_OK;
}

typedef struct complaint {
    const char *words; /* of ssh's */
    th_status status;
    const char *meaning;
    const char *option; /* that may be at fault, or NULL */
} complaint;

/* The first that matches counts. */
static const complaint complaints[] = {
    {"HOST IDENTIFICATION HAS CHANGED", TH_DENIED,
     "the server's host key differs from the known one; ask its owner whether it was replaced, and "
     "only then correct the known_hosts file",
     "known_hosts"},
    {"Host key verification failed", TH_DENIED,
     "the server's host key is not known; get it with ssh-keyscan, have its owner confirm the "
     "fingerprint, and add it to the known_hosts file",
     "known_hosts"},
    {"UNPROTECTED PRIVATE KEY FILE", TH_DENIED,
     "ssh ignores a private key that others can read; run chmod 600 on it", "identity_file"},
    {"Permission denied (", TH_DENIED,
     "the server accepted no key; check the user name and the key, and give a key with a "
     "passphrase to ssh-agent. For a second factor, open a shared connection first (ControlMaster)",
     "identity_file"},
    {"Too many authentication failures", TH_DENIED,
     "the server refused too many keys; name the right one", "identity_file"},
    {"Temporary failure in name resolution", TH_RETRY, "cannot look up the host's name", NULL},
    {"Could not resolve hostname", TH_NOT_FOUND, "no host has that name; check its spelling", NULL},
    {"subsystem request failed", TH_FAILED, "the server does not offer SFTP", NULL},
    {"Unable to negotiate", TH_FAILED, "the server and ssh share no algorithm", NULL},
    {"bad configuration option", TH_FAILED, "ssh's own configuration is wrong", NULL},
    {"Bad owner or permissions", TH_FAILED, "ssh refuses its own configuration file", NULL},
    {"No user exists for uid", TH_FAILED, "ssh needs this user to be in /etc/passwd", NULL},
    {"connect to host", TH_RETRY, "cannot connect; check the host and the port", NULL},
    {"", TH_RETRY, "the connection was lost", NULL},
};

static const char *last_line(char *text)
{
    char *end = strchr(text, '\0');
    while (end > text && strchr("\r\n", end[-1]))
        *--end = '\0';
    while (end > text && end[-1] != '\n')
        end--;
    return end;
}

th_status ssh_explain_end(const ssh_settings *settings, child_process *child, th_error *error)
{
    th_error said;
    child_stop(child, &said);
    const complaint *found = complaints;
    while (!strstr(said.message, found->words))
        found++;

    th_error_set(error, "%s", found->meaning);
    if (found->option)
        th_error_set(error, "%.900s; see [store.%.100s] %s", error->message, settings->section,
                     found->option);
    const char *line = last_line(said.message);
    if (*line)
        th_error_set(error, "%.1200s (ssh: %.500s)", error->message, line);

    /* A name that has resolved before is not misspelt. */
    if (found->status == TH_NOT_FOUND)
        return settings->answered ? TH_RETRY : TH_FAILED;
    return found->status;
}
