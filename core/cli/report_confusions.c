/* A report's confusion matrix. Of many classes it shows those that are confused the most. */
#include "report.h"

#define MOST_SHOWN 30
#define MANY_SHOWN 16 /* from which the letters are smaller */
#define MOST_PAIRS 200

static int compare_counts(const void *first, const void *second)
{
    const confusion *a = first, *b = second;
    if (a->count != b->count)
        return a->count > b->count ? -1 : 1;
    if (a->actual != b->actual)
        return a->actual < b->actual ? -1 : 1;
    return (a->predicted > b->predicted) - (a->predicted < b->predicted);
}

/* The cells beside the diagonal, the largest first. */
static confusion_row list_pairs(const review *seen, int64_t classes)
{
    confusion_row pairs = {0};
    for (const confusion_row *row = seen->rows; row < seen->rows + classes; row++)
        for (size_t i = 0; i < row->count; i++)
            if (row->items[i].actual != row->items[i].predicted)
                *list_add(&pairs) = row->items[i];
    if (pairs.count)
        qsort(pairs.items, pairs.count, sizeof *pairs.items, compare_counts);
    return pairs;
}

typedef struct selection {
    int64_t classes[MOST_SHOWN];
    int count;
} selection;

static void select_class(selection *shown, int64_t number)
{
    for (int i = 0; i < shown->count; i++)
        if (shown->classes[i] == number)
            return;
    shown->classes[shown->count++] = number;
}

/* The two classes of a pair are neighbours, unless one is there already. */
static selection select_classes(const confusion_row *pairs, int64_t classes)
{
    selection shown = {0};
    for (int64_t k = 0; classes <= MOST_SHOWN && k < classes; k++)
        select_class(&shown, k);
    for (size_t i = 0; i < pairs->count && shown.count + 2 <= MOST_SHOWN; i++) {
        select_class(&shown, pairs->items[i].actual);
        select_class(&shown, pairs->items[i].predicted);
    }
    return shown;
}

/* The count for one predicted class, or with TH_NO_CLASS for all. */
static int64_t count_in(const confusion_row *row, int64_t predicted)
{
    int64_t count = 0;
    for (size_t i = 0; i < row->count; i++)
        if (predicted == TH_NO_CLASS || row->items[i].predicted == predicted)
            count += row->items[i].count;
    return count;
}

static void add_cell(buffer *page, int64_t count, int64_t total, bool is_hit)
{
    if (count)
        buffer_print(page, "<td style=\"background:rgba(%s,%.2f)\">%s</td>",
                     is_hit ? "66,140,240" : "240,90,70",
                     0.08 + 0.72 * (double)count / (double)total, text_number(count).text);
    else
        buffer_print(page, "<td></td>");
}

static void add_matrix(buffer *page, const review *seen, const selection *shown, bool has_others)
{
    buffer_print(page,
                 "<div class=\"wide\"><table class=\"matrix%s\" id=\"matrix\"><thead><tr><th></th>",
                 shown->count >= MANY_SHOWN ? " many" : "");
    for (int i = 0; i < shown->count; i++)
        report_add_class(page, seen, "<th><div>", shown->classes[i], "</div></th>");
    buffer_print(page, "%s</tr></thead>\n", has_others ? "<th><div><i>others</i></div></th>" : "");
    for (int i = 0; i < shown->count; i++) {
        const confusion_row *row = &seen->rows[shown->classes[i]];
        const int64_t total = count_in(row, TH_NO_CLASS);
        int64_t left = total;
        report_add_class(page, seen, "<tr><th>", shown->classes[i], "</th>");
        for (int j = 0; j < shown->count; j++) {
            const int64_t count = count_in(row, shown->classes[j]);
            add_cell(page, count, total, i == j);
            left -= count;
        }
        if (has_others)
            add_cell(page, left, total, false);
        buffer_print(page, "</tr>\n");
    }
    buffer_print(page, "</table></div>\n");
}

static void add_pairs(buffer *page, const review *seen, const confusion_row *pairs)
{
    const size_t shown = MIN(pairs->count, MOST_PAIRS);
    buffer_print(
        page,
        "<h2>Confused pairs</h2>\n<p>%s of %s, the most frequent first.</p>\n"
        "<div class=\"scroll\"><table class=\"list\" id=\"pairs\"><thead><tr><th "
        "class=\"name\">is</th><th class=\"name\">taken for</th><th>times</th></tr></thead>\n",
        text_number((int64_t)shown).text, text_number((int64_t)pairs->count).text);
    for (const confusion *one = pairs->items; one < pairs->items + shown; one++) {
        report_add_class(page, seen, "<tr><td class=\"name\">", one->actual, "</td>");
        report_add_class(page, seen, "<td class=\"name\">", one->predicted, "</td>");
        buffer_print(page, "<td>%s</td></tr>\n", text_number(one->count).text);
    }
    buffer_print(page, "</table></div>\n");
}

void report_add_confusions(buffer *page, const review *seen)
{
    const int64_t classes = seen->work->task.context.classes;
    const confusion_row pairs = list_pairs(seen, classes);
    const selection shown = select_classes(&pairs, classes);
    const bool has_others = shown.count < classes;
    if (!shown.count)
        return;
    buffer_print(page, "<h2>Confusion matrix</h2>\n<p>A row is the true class, and a column the "
                       "predicted one. The colour shows a cell's share of its row.");
    if (has_others)
        buffer_print(page, " These are the %d classes of the most confused pairs.", shown.count);
    buffer_print(page, "</p>\n");
    add_matrix(page, seen, &shown, has_others);
    if (has_others)
        add_pairs(page, seen, &pairs);
    free(pairs.items);
}
