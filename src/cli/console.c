#include "cli/console.h"

#include <math.h>
#include <signal.h>
#include <stdarg.h>
#include <stdatomic.h>
#include <string.h>
#include <sys/ioctl.h>
#include <unistd.h>

#include "base/json.h"
#include "base/text.h"
#include "estimate/estimate.h"

#define REDRAW_SECONDS 0.1

static atomic_int caught_signal;

static void catch_signal(int number) {
    caught_signal = number;
}

int console_signal(void) {
    return caught_signal;
}

static bool is_cancelled(void *context) {
    (void)context;
    return caught_signal != 0;
}

static void clear_line(Console *console) {
    if (console->line_shown)
        fputs("\r\033[K", stderr);
    console->line_shown = false;
}

static void draw_progress(Console *console, double done, double total, double now) {
    char stage[64];
    fprintf(stderr, "\r%s", text_printable(stage, sizeof stage, console->stage));
    if (total > 0)
        fprintf(stderr, " %3.0f%%", 100 * done / total);
    double elapsed = now - console->stage_start, gained = done - console->stage_done;
    if (elapsed > 1 && gained > 0) {
        long left = (long)(elapsed * (total - done) / gained);
        fprintf(stderr, "  ETA %ld:%02ld", left / 60, left % 60);
    }
    fputs("\033[K", stderr);
    console->line_shown = true;
    console->last_drawn = now;
}

/* A line that wraps could not be drawn over. */
static void draw_bar(Console *console, double now) {
    enum { BAR_WIDTH = 24 };
    double left, share = schedule_share(&console->schedule, now, &left);
    char bar[BAR_WIDTH + 1] = "", time[32], stage[64], line[160];
    for (int i = 0; i < BAR_WIDTH; i++)
        bar[i] = i < (int)(share * BAR_WIDTH) ? '#' : '-';
    text_format(line, sizeof line, "[%s] %2d%%  about %s left  %s", bar, (int)(100 * share),
                duration_text(left, time, sizeof time),
                text_printable(stage, sizeof stage, console->stage));
    struct winsize size = {0};
    ioctl(STDERR_FILENO, TIOCGWINSZ, &size);
    fprintf(stderr, "\r%.*s\033[K", size.ws_col - 1, line);
    console->line_shown = true;
    console->last_drawn = now;
}

static void correct_by_first_block(Console *console, const char *stage, double done, double now) {
    const double worth_saying = 1.2;
    double before = console->pace.estimated;
    double factor = pace_of_first_block(&console->pace, stage, done, now);
    for (size_t i = 0; factor > 0 && i < console->schedule.count; i++)
        console->schedule.steps[i].seconds *= factor;
    if (factor == 0 || fmax(factor, 1 / factor) < worth_saying ||
        fmax(before, before * factor) <= LONG_JOB_SECONDS)
        return;
    char line[96], time[32];
    console_announce(console, text_format(line, sizeof line,
                                          "estimate: about %s in all, at the first block's pace",
                                          duration_text(before * factor, time, sizeof time)));
}

static bool report(void *context, const char *stage, double done, double total) {
    Console *console = context;
    double now = seconds_now();
    char line[256];
    correct_by_first_block(console, stage, done, now);
    if (console->interactive && console->schedule.count > 0) {
        if (stage) {
            text_format(console->stage, sizeof console->stage, "%s", stage);
            schedule_report(&console->schedule, stage, done, total, now);
        }
        if (now - console->last_drawn >= REDRAW_SECONDS)
            draw_bar(console, now);
        return !caught_signal;
    }
    if (pace_correct(&console->pace, stage, done, total, now, line, sizeof line))
        console_announce(console, line);
    if (stage && console->interactive) {
        if (strcmp(stage, console->stage) != 0 || done < console->stage_done) {
            text_format(console->stage, sizeof console->stage, "%s", stage);
            console->stage_start = now;
            console->stage_done = done;
        }
        if (now - console->last_drawn >= REDRAW_SECONDS)
            draw_progress(console, done, total, now);
    }
    return !caught_signal;
}

static void print_notes(Console *console) {
    clear_line(console);
    while (console->notes_printed < json_item_count(console->notes)) {
        const char *line = json_as_text(json_item(console->notes, console->notes_printed++));
        Cell printable;
        fprintf(stderr, "note: %s\n", text_printable(printable.text, sizeof printable.text, line));
    }
}

void console_announce(Console *console, const char *line) {
    print_notes(console);
    fprintf(stderr, "%s\n", line);
}

static void notice(void *context, const char *line) {
    Console *console = context;
    json_push(console->notes, json_text(line), NULL);
    if (console->interactive)
        print_notes(console);
}

void console_open(Console *console, const Arguments *arguments) {
    *console = (Console){.progress = {report, is_cancelled, notice, console, NULL},
                         .json = arguments->json,
                         .csv = arguments->csv,
                         .interactive = isatty(STDERR_FILENO),
                         .notes = json_new_array(),
                         .last_drawn = seconds_now()};
    struct sigaction action = {.sa_handler = catch_signal, .sa_flags = SA_RESETHAND};
    sigaction(SIGINT, &action, NULL);
    sigaction(SIGTERM, &action, NULL);
}

void console_close(Console *console, bool succeeded) {
    clear_line(console);
    fflush(stdout);
    if (succeeded)
        print_notes(console);
    json_free(console->notes);
}

bool console_print_data(Console *console, Json *result, const Column *columns, const Json *rows) {
    clear_line(console);
    if (console->json) {
        if (console->notes)
            json_put(result, "notes", json_share(console->notes), NULL);
        json_write(stdout, result, (JsonStyle){.indent = 2, .digits = 12, .ascii = true});
        fputc('\n', stdout);
    } else if (console->csv) {
        table_write_csv(stdout, columns, rows);
    }
    return console->json || console->csv;
}

void console_print_table(Console *console, Json *result, const char *key, const Column *columns) {
    const Json *rows = json_member(result, key);
    if (console_print_data(console, result, columns, rows))
        return;
    if (json_item_count(rows) > 0)
        table_write_text(stdout, columns, rows);
    else
        console_line("no %s", key);
}

void console_line(const char *format, ...) {
    char line[16384], printable[2 * sizeof line];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(line, sizeof line, format, arguments);
    va_end(arguments);
    puts(text_printable(printable, sizeof printable, line));
}
