#include "base/message.h"

#include "base/secret.h"
#include "base/terminal.h"
#include "base/text.h"

#include <pthread.h>

#define MOST_EARLY_MESSAGES 100
#define ENOUGH_ERROR_BYTES (4 * KIB)

#define BOLD_RED "\x1b[1;31m"
#define BOLD_YELLOW "\x1b[1;33m"
#define PLAIN "\x1b[0m"

static pthread_mutex_t lock = PTHREAD_RECURSIVE_MUTEX_INITIALIZER_NP;
static message_listener current_listener;
static void *current_user;
static message_interceptor current_interceptor;
static bool delivering;
static buffer errors;

static struct {
    uint32_t level;
    char *text;
} early[MOST_EARLY_MESSAGES];
static size_t early_count;

void message_lock(void)
{
    pthread_mutex_lock(&lock);
}

void message_unlock(void)
{
    pthread_mutex_unlock(&lock);
}

static void deliver(uint32_t level, const char *text)
{
    if (delivering)
        return;
    delivering = true;
    current_listener(current_user, level, text);
    delivering = false;
}

void message_listen(message_listener listener, void *user)
{
    message_lock();
    current_listener = listener;
    current_user = user;
    for (; listener && early_count; early_count--) {
        deliver(early[0].level, early[0].text);
        free(early[0].text);
        memmove(early, early + 1, (early_count - 1) * sizeof *early);
    }
    message_unlock();
}

void message_intercept(message_interceptor interceptor)
{
    message_lock();
    current_interceptor = interceptor;
    message_unlock();
}

static char *format_printable(const char *format, va_list arguments)
{
    char *raw = printable_format_list(format, arguments);
    char *text = secret_make_printable(raw);
    free(raw);
    return text;
}

static void print(uint32_t level, const char *text)
{
    const char *label = level == TH_LEVEL_ERROR     ? "error:"
                        : level == TH_LEVEL_WARNING ? "warning:"
                                                    : "";
    char *line = text_format("%s%s%s", label, *label ? " " : "", text);
    char *wrapped = terminal_wrap(line, terminal_columns(STDERR_FILENO));
    if (*label && terminal_has_colour(STDERR_FILENO))
        fprintf(stderr, "%s%s" PLAIN "%s\n", level == TH_LEVEL_ERROR ? BOLD_RED : BOLD_YELLOW,
                label, wrapped + strlen(label));
    else
        fprintf(stderr, "%s\n", wrapped);
    free(wrapped);
    free(line);
}

static void publish(uint32_t level, const char *text)
{
    if (level == TH_LEVEL_ERROR && errors.bytes < ENOUGH_ERROR_BYTES)
        buffer_join(&errors, "\n", text);
    if (current_listener) {
        deliver(level, text);
    } else if (early_count < MOST_EARLY_MESSAGES) {
        early[early_count].level = level;
        early[early_count++].text = text_copy(text);
    }
    print(level, text);
}

void message_say(uint32_t level, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    char *text = format_printable(format, arguments);
    va_end(arguments);

    message_lock();
    if (!current_interceptor || !current_interceptor(level, text))
        publish(level, text);
    message_unlock();
    free(text);
}

char *message_errors(void)
{
    message_lock();
    char *text = text_copy(errors.data ? errors.data : "");
    message_unlock();
    return text;
}

void message_result(const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    char *text = format_printable(format, arguments);
    va_end(arguments);
    char *wrapped = terminal_wrap(text, terminal_columns(STDOUT_FILENO));
    puts(wrapped);
    free(wrapped);
    free(text);
}
