#include "cli/top/screen.h"

#include <curses.h>
#include <fcntl.h>
#include <poll.h>
#include <string.h>
#include <sys/mman.h>

#include "base/text.h"
#include "base/units.h"
#include "export/top_table.h"
#include "profile/analysis/quality.h"
#include "profile/analysis/waiters.h"

#define FIRST_ROW_LINE 4
#define KEY_ESCAPE 27
#define ESCAPE_DELAY_MS 50

struct top_screen {
    SCREEN *terminal;
    int real_stderr, held_stderr; /* -1 unless notices are being held back */
    const char *heading;
    const struct export_options *options;
    struct profile *profile;
    struct profile *pending; /* the latest offer during a pause */
    char *event;
    enum name_totals_order order;
    bool paused;
    bool hides_native;
    GPtrArray *callees; /* the names that were opened; the last one's callers are shown */
    char *selected;     /* follows its frame as the rows move; NULL: the first row */
    size_t row, first_row;
    char *message;
    /* Made from the above. */
    struct profile *waiters; /* what the view is of, for goroutines: nearly all end in one function */
    struct view *view;
    struct quality quality;
    GArray *totals_by_name;
};

static void hold_back_notices(struct top_screen *screen)
{
    if (!isatty(STDERR_FILENO))
        return;
    screen->held_stderr = memfd_create("notices", MFD_CLOEXEC);
    screen->real_stderr = fcntl(STDERR_FILENO, F_DUPFD_CLOEXEC, 0);
    if (screen->held_stderr >= 0 && screen->real_stderr >= 0)
        dup2(screen->held_stderr, STDERR_FILENO);
}

static void release_notices(struct top_screen *screen)
{
    if (screen->held_stderr >= 0 && screen->real_stderr >= 0) {
        dup2(screen->real_stderr, STDERR_FILENO);
        char buffer[4096];
        ssize_t size;
        for (off_t at = 0; (size = pread(screen->held_stderr, buffer, sizeof(buffer), at)) > 0; at += size)
            fwrite(buffer, 1, size, stderr);
    }
    fd_close(&screen->held_stderr);
    fd_close(&screen->real_stderr);
}

struct top_screen *top_screen_create(const char *heading, const char *first_event,
                                     const struct export_options *options, GError **error)
{
    SCREEN *terminal = newterm(NULL, stdout, stdin);
    if (!terminal) {
        error_set(error, HEARTH_ERROR_FAILED,
                  "the terminal's type is unknown; set TERM, or pipe the output for plain tables");
        return NULL;
    }
    struct top_screen *screen = g_new(struct top_screen, 1);
    *screen = (struct top_screen){terminal,
                                  -1,
                                  -1,
                                  heading,
                                  options,
                                  .event = g_strdup(first_event),
                                  .callees = g_ptr_array_new_with_free_func(g_free)};
    cbreak();
    noecho();
    nodelay(stdscr, TRUE);
    keypad(stdscr, TRUE);
    set_escdelay(ESCAPE_DELAY_MS);
    curs_set(0);
    hold_back_notices(screen);
    return screen;
}

static void forget_rows(struct top_screen *screen)
{
    g_clear_pointer(&screen->totals_by_name, g_array_unref);
    g_clear_pointer(&screen->view, view_destroy);
    g_clear_pointer(&screen->waiters, profile_destroy);
}

void top_screen_destroy(struct top_screen *screen)
{
    if (!screen)
        return;
    endwin();
    delscreen(screen->terminal);
    release_notices(screen);
    forget_rows(screen);
    profile_destroy(screen->profile);
    profile_destroy(screen->pending);
    g_ptr_array_unref(screen->callees);
    g_free(screen->event);
    g_free(screen->selected);
    g_free(screen->message);
    g_free(screen);
}

void top_screen_say(struct top_screen *screen, const char *message)
{
    g_free(screen->message);
    screen->message = message ? text_printable(message) : NULL;
}

static const char *callee(const struct top_screen *screen)
{
    return screen->callees->len ? screen->callees->pdata[screen->callees->len - 1] : NULL;
}

static const struct name_totals *name_totals_at(const struct top_screen *screen, size_t row)
{
    return screen->totals_by_name && row < screen->totals_by_name->len
               ? &g_array_index(screen->totals_by_name, struct name_totals, row)
               : NULL;
}

static void keep_managed(GArray *totals_by_name)
{
    guint kept = 0;
    for (guint i = 0; i < totals_by_name->len; i++) {
        struct name_totals name_totals = g_array_index(totals_by_name, struct name_totals, i);
        if (name_totals.style == STYLE_JAVA || name_totals.style == STYLE_INLINED ||
            name_totals.style == STYLE_INTERPRETED || name_totals.style >= STYLE_SCRIPT)
            g_array_index(totals_by_name, struct name_totals, kept++) = name_totals;
    }
    g_array_set_size(totals_by_name, kept);
}

static void make_rows(struct top_screen *screen)
{
    forget_rows(screen);
    struct selection selection;
    if (!screen->profile || (!selection_find(screen->profile, screen->event, &selection, NULL) &&
                             !selection_find(screen->profile, NULL, &selection, NULL)))
        return;
    struct view_options options = screen->options->view;
    enum measure measure;
    options.reverse = false;
    if (!selection_measure(&selection.event, options.measure, &measure, NULL))
        options.measure = NULL;
    if (strcmp(selection.event.name, EVENT_NAME_TASKS) == 0)
        waiters_find(screen->profile, &selection, screen->waiters = profile_create());
    screen->view = view_create(screen->waiters ? screen->waiters : screen->profile, selection.event.name,
                               &options, NULL);
    if (!screen->view)
        return;
    screen->quality = quality_of(screen->profile, &selection);
    screen->totals_by_name = callee(screen)
                                 ? name_totals_callers(screen->view, callee(screen), TOTALS_BY_TOTAL)
                                 : name_totals_frames(screen->view, screen->order);
    if (screen->hides_native && !callee(screen))
        keep_managed(screen->totals_by_name);
    screen->row = 0;
    for (size_t row = 0; screen->selected && name_totals_at(screen, row); row++) {
        if (strcmp(name_totals_at(screen, row)->name, screen->selected) == 0)
            screen->row = row;
    }
}

void top_screen_offer(struct top_screen *screen, struct profile *profile)
{
    struct profile **place = screen->paused ? &screen->pending : &screen->profile;
    profile_destroy(*place);
    *place = profile;
    if (!screen->paused)
        make_rows(screen);
    /* A launched command may have written to the terminal. */
    redrawwin(stdscr);
}

const struct profile *top_screen_profile(const struct top_screen *screen)
{
    return screen->profile;
}

static int page_rows(void)
{
    return MAX(LINES - FIRST_ROW_LINE - 1, 1);
}

/* Fills a line of the screen, and cuts the text where it would wrap. */
static void put_line(int line, attr_t look, const char *text)
{
    const char *end = text;
    for (int columns = 0; *end; end = g_utf8_next_char(end)) {
        columns += g_unichar_iswide(g_utf8_get_char(end)) ? 2 : 1;
        if (columns > COLS)
            break;
    }
    attrset(look);
    mvhline(line, 0, ' ' | look, COLS);
    mvaddnstr(line, 0, text, (int)(end - text));
}

static void draw_header(const struct top_screen *screen, GString *line)
{
    g_string_assign(line, screen->paused ? "[paused] hearth top: " : "hearth top: ");
    text_append_printable(line, screen->heading, -1);
    put_line(0, A_BOLD, line->str);
    if (!screen->view) {
        put_line(1, A_NORMAL, "Waiting for the first samples...");
        return;
    }
    g_autofree char *duration = format_duration(profile_time_range(screen->profile).duration_ns);
    g_autofree char *lost = format_count(screen->quality.lost);
    top_table_append_summary(g_string_truncate(line, 0), screen->view, screen->options->graph.count_name);
    g_string_append_printf(line, " in the last %s, %.0f%% whole stacks, %s lost", duration,
                           100 * screen->quality.whole_stacks, lost);
    put_line(1, A_NORMAL, line->str);
    if (callee(screen))
        g_string_printf(line, "Callers of %s", callee(screen));
    else
        g_string_printf(line, "%s by %s",
                        screen->hides_native ? "Java methods and script functions" : "Frames",
                        screen->order == TOTALS_BY_SELF ? "self" : "total");
    put_line(2, A_NORMAL, line->str);
    top_table_append_heading(g_string_truncate(line, 0), screen->view, callee(screen) ? "CALLER" : "NAME");
    put_line(3, A_BOLD | A_UNDERLINE, line->str);
}

static void draw(struct top_screen *screen)
{
    g_autoptr(GString) line = g_string_new(NULL);
    erase();
    draw_header(screen, line);
    size_t page = page_rows();
    screen->first_row =
        CLAMP(screen->first_row, screen->row >= page ? screen->row - page + 1 : 0, screen->row);
    for (size_t row = screen->first_row; row < screen->first_row + page && name_totals_at(screen, row);
         row++) {
        top_table_append_row(g_string_truncate(line, 0), screen->view, name_totals_at(screen, row));
        put_line(FIRST_ROW_LINE + (int)(row - screen->first_row), row == screen->row ? A_REVERSE : A_NORMAL,
                 line->str);
    }
    put_line(LINES - 1, screen->message ? A_BOLD : A_DIM,
             screen->message ? screen->message
                             : "e event  s sort  j no C  Enter callers  Esc back  p pause  w save  q quit");
    refresh();
}

static void select_name(struct top_screen *screen, char *name)
{
    g_free(screen->selected);
    screen->selected = name;
}

static void move_selection(struct top_screen *screen, int64_t rows)
{
    if (!name_totals_at(screen, 0))
        return;
    screen->row = CLAMP((int64_t)screen->row + rows, 0, (int64_t)screen->totals_by_name->len - 1);
    select_name(screen, screen->row ? g_strdup(name_totals_at(screen, screen->row)->name) : NULL);
}

static void next_event(struct top_screen *screen)
{
    if (!screen->view)
        return;
    g_auto(GStrv) names = selection_names(screen->profile);
    size_t at = 0;
    while (names[at] && strcmp(names[at], screen->view->event) != 0)
        at++;
    g_free(screen->event);
    screen->event = g_strdup(names[at] && names[at + 1] ? names[at + 1] : names[0]);
    select_name(screen, NULL);
}

static void open_callers(struct top_screen *screen)
{
    if (name_totals_at(screen, screen->row))
        g_ptr_array_add(screen->callees, g_strdup(name_totals_at(screen, screen->row)->name));
    select_name(screen, NULL);
}

static void toggle_pause(struct top_screen *screen)
{
    screen->paused = !screen->paused;
    if (screen->pending)
        top_screen_offer(screen, g_steal_pointer(&screen->pending));
}

/* How many rows a key moves the selection. */
static int64_t movement_of(int key)
{
    const struct {
        int key;
        int64_t rows;
    } movements[] = {
        {KEY_UP, -1},          {KEY_DOWN, 1},      {KEY_PPAGE, -page_rows()}, {KEY_NPAGE, page_rows()},
        {KEY_HOME, -G_MAXINT}, {KEY_END, G_MAXINT}};
    for (size_t i = 0; i < G_N_ELEMENTS(movements); i++) {
        if (movements[i].key == key)
            return movements[i].rows;
    }
    return 0;
}

static void handle_key(struct top_screen *screen, int key)
{
    switch (key) {
    case 'e':
    case '\t':
        next_event(screen);
        break;
    case 's':
        screen->order = screen->order == TOTALS_BY_SELF ? TOTALS_BY_TOTAL : TOTALS_BY_SELF;
        select_name(screen, NULL);
        break;
    case 'j':
        screen->hides_native = !screen->hides_native;
        break;
    case 'p':
    case ' ':
        toggle_pause(screen);
        break;
    case 'c':
    case '\n':
    case KEY_ENTER:
    case KEY_RIGHT:
        open_callers(screen);
        break;
    case KEY_ESCAPE:
    case KEY_LEFT:
    case KEY_BACKSPACE:
        if (callee(screen))
            select_name(screen, g_ptr_array_steal_index(screen->callees, screen->callees->len - 1));
        break;
    default:
        if (movement_of(key))
            move_selection(screen, movement_of(key));
        return;
    }
    make_rows(screen);
}

static bool terminal_is_gone(void)
{
    struct pollfd input = {.fd = STDIN_FILENO};
    return poll(&input, 1, 0) > 0;
}

enum top_request top_screen_update(struct top_screen *screen)
{
    for (int key; (key = getch()) != ERR;) {
        top_screen_say(screen, NULL);
        if (key == 'q' || key == 'w')
            return key == 'q' ? TOP_QUIT : TOP_SAVE;
        handle_key(screen, key);
    }
    draw(screen);
    return terminal_is_gone() ? TOP_QUIT : TOP_GO_ON;
}
