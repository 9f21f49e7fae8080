/* Standard error: a progress bar on a terminal, plain lines elsewhere; or Keras's lines. */
#include <internal/clock.h>
#include <internal/terminal.h>
#include <math.h>
#include <stdbool.h>
#include <stdlib.h>
#include <string.h>

#include "keras.h"
#include "stopwatch.h"

#define ERASE_TO_END "\x1b[K"
#define REDRAW_SECONDS 0.1
#define PERPLEXITY_FIELD "  perplexity "

enum {
    USUAL_COLUMNS = 80,
    SPARE_COLUMNS = 3, /* an echoed ^C must not wrap the line */
    FEWEST_CELLS = 5,
    MOST_CELLS = 40,
};

typedef struct console {
    const th_host *host;
    run_length run;
    stopwatch watch;
    bool has_bar;
    bool hides_perplexity;
    bool bar_is_shown;
    double drawn_at;
    bool as_keras;
    keras_lines keras;
} console;

static const th_option *const options[] = {
    TH_OPTION("style", TH_OPTION_CHOICE, "keras prints two lines an epoch, for scrapers",
              .fallback = "plain", .choices = "plain|keras"),
    NULL,
};

/* That task logs a perplexity, which files and scripts keep, but which tells a reader nothing. */
static bool classifies(const th_logger_context *context)
{
    for (size_t i = 0; context->setting_names[i]; i++)
        if (strcmp(context->setting_names[i], "task.plugin") == 0)
            return strcmp(context->setting_values[i], "classification") == 0;
    return false;
}

static th_status create(const th_logger_context *context, void **logger, th_error *error)
{
    console *self = malloc(sizeof *self);
    if (!self)
        return th_fail(error, TH_NO_MEMORY, "out of memory");
    *self = (console){.host = context->host,
                      .run = run_length_of(context),
                      .watch = stopwatch_begin(context, clock_now()),
                      .has_bar = terminal_is_smart(STDERR_FILENO),
                      .hides_perplexity = isatty(STDERR_FILENO) && classifies(context),
                      .as_keras = strcmp(th_option_text(context->options, "style"), "keras") == 0,
                      .keras = keras_begin(context, clock_now())};
    *logger = self;
    return TH_OK;
}

static void bar_erase(console *self)
{
    if (self->bar_is_shown)
        fputs("\r" ERASE_TO_END, stderr);
    self->bar_is_shown = false;
}

static void destroy(void *logger)
{
    console *self = logger;
    text_line lines = {0};
    if (self->as_keras)
        keras_end(&self->keras, &lines);
    bar_erase(self);
    fputs(lines.text, stderr);
    free(self);
}

static int usable_columns(void)
{
    const int told = (int)terminal_columns(STDERR_FILENO), columns = told ? told : USUAL_COLUMNS;
    return columns > SPARE_COLUMNS ? columns - SPARE_COLUMNS : 0;
}

static void add_time(text_line *line, double seconds)
{
    if (!(seconds >= 0 && seconds < 1e9)) {
        line_add(line, "-:--");
        return;
    }
    int whole = (int)ceil(seconds);
    if (whole >= 3600)
        line_add(line, "%d:%02d:%02d", whole / 3600, whole / 60 % 60, whole % 60);
    else
        line_add(line, "%d:%02d", whole / 60, whole % 60);
}

static void add_figures(text_line *line, const th_progress *progress)
{
    line_add(line, "loss %#.4g  ", progress->loss);
    line_add(line, "%.*f samples/s  ", progress->samples_per_second < 100,
             progress->samples_per_second);
    add_time(line, progress->seconds_left);
    line_add(line, " left");
}

static void add_cells(text_line *line, int cells, double done)
{
    line_add(line, " [");
    for (int cell = 0; cell < cells; cell++)
        line_add(line, "%c", cell + 1 <= done * cells ? '#' : '.');
    line_add(line, "] ");
}

/* As the terminal narrows, the position becomes a percentage, and then the cells go. */
static void bar_draw(const console *self, const th_progress *progress)
{
    double done = self->run.steps > 0 ? (double)progress->step / (double)self->run.steps : 1;
    text_line bar = {0}, figures = {0};
    add_figures(&figures, progress);
    int columns = usable_columns();
    int room = columns - (int)figures.length - (int)strlen(" [] ");

    line_add_position(&bar, self->run, progress->step, progress->epoch);
    if (room - (int)bar.length < FEWEST_CELLS) {
        bar.length = 0;
        line_add(&bar, "%3d%%", (int)(100 * done));
    }
    int cells = room - (int)bar.length;
    if (cells >= FEWEST_CELLS)
        add_cells(&bar, cells < MOST_CELLS ? cells : MOST_CELLS, done);
    else
        line_add(&bar, "  ");
    line_add(&bar, "%s", figures.text);
    fprintf(stderr, "\r%.*s" ERASE_TO_END, columns, bar.text);
}

/* As a message, so that the other loggers keep it too. */
static void tell_time(console *self, const text_line *time)
{
    if (time->length == 0)
        return;
    bar_erase(self);
    self->host->say(TH_LEVEL_INFO, time->text);
}

static th_status show_progress(void *logger, const th_progress *progress, th_error *error)
{
    (void)error;
    console *self = logger;
    double now = clock_now();
    if (self->as_keras) {
        text_line lines = {0};
        keras_progress(&self->keras, progress, now, &lines);
        fputs(lines.text, stderr);
        return TH_OK;
    }
    text_line time = {0};
    stopwatch_progress(&self->watch, progress, now, &time);
    tell_time(self, &time);
    if (!self->has_bar || (self->bar_is_shown && now - self->drawn_at < REDRAW_SECONDS))
        return TH_OK;
    bar_draw(self, progress);
    self->bar_is_shown = true;
    self->drawn_at = now;
    return TH_OK;
}

/* The bar stands in for training's metrics, but for those that end an epoch or the run. */
static bool bar_stands_for(const console *self, const th_metrics *metrics)
{
    return self->has_bar && metrics_are_of(metrics, "train/") &&
           metrics->step % self->run.steps_per_epoch != 0 && metrics->step != self->run.steps;
}

/* Two spaces part the line's fields. On a terminal, one that does not fit begins a new line. */
static void print_fields(const console *self, const text_line *line)
{
    const size_t columns = terminal_columns(STDERR_FILENO);
    const char *const end = line->text + line->length - strlen("\n");
    text_line shown = {0};
    size_t used = 0;
    for (const char *field = line->text, *next; field < end; field = next) {
        next = strstr(field + 1, "  ");
        next = next ? next : end;
        const size_t width = (size_t)(next - field);
        if (self->hides_perplexity &&
            strncmp(field, PERPLEXITY_FIELD, strlen(PERPLEXITY_FIELD)) == 0)
            continue;
        const bool breaks = columns && used && used + width > columns;
        line_add(&shown, "%s%.*s", breaks ? "\n" : "", (int)width, field);
        used = breaks ? width : used + width;
    }
    fprintf(stderr, "%s\n", shown.text);
}

static th_status show_metrics(void *logger, const th_metrics *metrics, th_error *error)
{
    (void)error;
    console *self = logger;
    text_line line = {0};
    if (self->as_keras) {
        keras_metrics(&self->keras, metrics, clock_now(), &line);
        fputs(line.text, stderr);
        return TH_OK;
    }
    if (bar_stands_for(self, metrics))
        return TH_OK;
    text_line time = {0};
    stopwatch_metrics(&self->watch, metrics, clock_now(), &time);
    tell_time(self, &time);
    line_add_metrics(&line, self->run, metrics);
    bar_erase(self);
    print_fields(self, &line);
    return TH_OK;
}

/* The host prints the message next. */
static th_status make_room(void *logger, uint32_t level, const char *text, th_error *error)
{
    (void)level;
    (void)text;
    (void)error;
    bar_erase(logger);
    return TH_OK;
}

static const th_logger table = {
    .size = sizeof table,
    .create = create,
    .destroy = destroy,
    .metrics = show_metrics,
    .progress = show_progress,
    .message = make_room,
};

TH_EXPORT(TH_PLUGIN(.kind = TH_KIND_LOGGER, .name = "console", .options = options, .table = &table,
                    .summary = "a progress bar on a terminal, plain lines elsewhere"))
