#include "report.h"

#include "base/message.h"
#include "html.h"
#include "storage/replace.h"

#define MARK "<meta name=\"generator\" content=\"trainhost\">"

static const char head[] =
    "<!DOCTYPE html>\n<html lang=\"en\"><head><meta charset=\"utf-8\">" MARK "\n"
    "<meta http-equiv=\"Content-Security-Policy\" "
    "content=\"default-src 'none'; img-src data:; style-src 'unsafe-inline'\">\n"
    "<meta name=\"viewport\" content=\"width=device-width\">\n<style>\n"
    "body{font:15px/1.4 system-ui,sans-serif;color:#1c2430;background:#fff;max-width:1140px;"
    "margin:2em auto;padding:0 1em}\n"
    "h1{margin-bottom:0}h2{margin:1.6em 0 .2em}p{margin:.3em 0 .8em;overflow-wrap:anywhere}\n"
    "p,small,dt,.key{color:#566070}.weak{color:#b3261e;font-weight:600}\n"
    "dl{display:flex;flex-wrap:wrap;gap:.6em 2.4em}dd{margin:0;font-size:1.6em}\n"
    ".scroll{max-height:34em;overflow:auto;width:fit-content;max-width:100%}\n"
    "table{border-collapse:collapse;font-variant-numeric:tabular-nums}\n"
    "th,td{padding:.25em .8em;text-align:right;font-weight:400;white-space:nowrap}\n"
    ".list th{position:sticky;top:0;background:#eef1f5;font-weight:600}\n"
    ".list td{border-bottom:1px solid #e2e6ec;color:#1c2430;font-weight:400}\n"
    ".list .name{text-align:left;max-width:20em;overflow:hidden;text-overflow:ellipsis}\n"
    ".list .weak td:first-child{color:inherit;font-weight:inherit}\n"
    ".bar{min-width:5em;background:linear-gradient(90deg,#c9defa var(--s),#0000 0)}\n"
    ".wide{overflow-x:auto}.matrix th{max-width:12em;overflow:hidden;text-overflow:ellipsis}\n"
    ".matrix thead th{vertical-align:bottom;text-align:center;padding:.4em 0}\n"
    ".matrix thead div{writing-mode:vertical-rl;rotate:180deg;margin:auto;max-height:10em;"
    "text-align:left;overflow:hidden;text-overflow:ellipsis}\n"
    ".matrix td{border:1px solid #e2e6ec;min-width:2em;padding:.25em;text-align:center}\n"
    ".many{font-size:12px}\n"
    ".mistakes{display:flex;flex-wrap:wrap;gap:18px 14px}\n"
    "figure{margin:0;width:176px;font-size:13px;overflow-wrap:anywhere}figure.masks{width:552px}\n"
    "img{width:176px;height:176px;object-fit:contain;image-rendering:pixelated;background:#eef1f5}"
    "\nimg+img{margin-left:12px}.swatch{display:inline-block;width:.9em;height:.9em;"
    "margin-right:.5em}\n</style>\n";

th_status report_check_place(storage *stores, const char *url, th_error *error)
{
    TH_TRY(storage_check_writable(stores, url, error));
    return replace_check(stores, url, MARK, "earlier report", error);
}

void report_add_class(buffer *page, const review *seen, const char *before, int64_t number,
                      const char *after)
{
    char *label = review_class_label(seen, number);
    html_add_text(page, before, label, after);
    free(label);
}

static void add_overview(buffer *page, const job *work, const evaluation *scored,
                         const char *weights)
{
    const char *name = options_text(work->config.run, "name");
    html_add_text(page, "<title>", name, ": evaluation</title></head><body>\n");
    html_add_text(page, "<h1>", name, "</h1>\n");
    html_add_text(page, "<p>The weights are ", weights, "</p>\n<dl>");
    for (uint32_t i = 0; i < scored->count; i++) {
        html_add_text(page, "<div><dt>", metric_name(&scored->metrics[i]), "</dt><dd>");
        if (scored->metrics[i].better)
            buffer_print(page, fabs(scored->values[i]) < 1e6 ? "%.4f" : "%.3g", scored->values[i]);
        else
            buffer_print(page, "%s", text_number((int64_t)scored->values[i]).text);
        buffer_print(page, "</dd></div>");
    }
    buffer_print(page, "</dl>\n");
}

static bool has_masks(const review *seen)
{
    return seen->worst[0].pictures[1].bytes > 0;
}

static void add_class_row(buffer *page, const review *seen, const class_scores *all,
                          const scored_class *one, bool is_weak)
{
    const split *data = &seen->work->eval;
    buffer_print(page, "<tr%s><td class=\"name\">", is_weak ? " class=\"weak\"" : "");
    if (has_masks(seen))
        buffer_print(page, "<span class=\"swatch\" style=\"background:#%02x%02x%02x\"></span>",
                     class_shade(data, one->number, 0), class_shade(data, one->number, 1),
                     class_shade(data, one->number, 2));
    report_add_class(page, seen, "", one->number, "</td>");
    buffer_print(page, "<td>%s</td>", text_number(one->support).text);
    for (int i = 0; i < all->metric_count; i++)
        buffer_print(page, "<td class=\"bar\" style=\"--s:%.0f%%\">%.3f</td>", 100 * one->values[i],
                     one->values[i]);
    buffer_print(page, "</tr>\n");
}

static void add_classes(buffer *page, const review *seen, class_scores *all)
{
    const weak_classes said = class_scores_name_weak(all, seen->work);
    const size_t weak = class_scores_rank(all);
    buffer_print(page, "<h2>Classes</h2>\n");
    if (weak)
        html_add_text(page, "<p class=\"weak\">", said.text, "</p>\n");
    buffer_print(page,
                 "<p>All %s, the worst first. Support is how often the targets have a class.</p>\n"
                 "<div class=\"scroll\"><table class=\"list\" id=\"classes\"><thead><tr>"
                 "<th class=\"name\">class</th><th>" TH_CLASS_SUPPORT "</th>",
                 text_number((int64_t)all->count).text);
    for (int i = 0; i < all->metric_count; i++)
        html_add_text(page, "<th>", all->metrics[i], "</th>");
    buffer_print(page, "</tr></thead>\n");
    for (size_t i = 0; i < all->count; i++)
        add_class_row(page, seen, all, &all->items[i], i < weak);
    buffer_print(page, "</table></div>\n");
}

static void add_mistake(buffer *page, const mistake *one)
{
    static const char *const titles[] = {"the input", "the target", "the prediction"};
    buffer_print(page, "<figure%s>", one->pictures[1].bytes ? " class=\"masks\"" : "");
    for (size_t i = 0; i < TH_COUNT(titles); i++)
        if (one->pictures[i].bytes)
            html_add_picture(page, &one->pictures[i], titles[i]);
    buffer_print(page, "<figcaption>");
    if (one->actual)
        html_add_text(page, "<div>is <b>", *one->actual ? one->actual : "none", "</b></div>");
    if (one->predicted)
        html_add_text(page, "<div>taken for <b>", *one->predicted ? one->predicted : "none",
                      "</b></div>");
    if (one->remark)
        html_add_text(page, "<div>", one->remark, "</div>");
    html_add_text(page, "<div class=\"key\">", one->key, "</div></figcaption></figure>\n");
}

static void add_mistakes(buffer *page, const review *seen)
{
    const int64_t shown = MIN(seen->mistakes, MOST_MISTAKES);
    buffer_print(page, "<h2>Mistakes</h2>\n");
    if (!shown) {
        buffer_print(page, "<p>There are none.</p>\n");
        return;
    }
    buffer_print(page, "<p>%s of %s, the worst first.%s</p>\n<div class=\"mistakes\">\n",
                 text_number(shown).text, text_number(seen->mistakes).text,
                 has_masks(seen) ? " Each shows the input, the target and the prediction." : "");
    for (int64_t i = 0; i < shown; i++)
        add_mistake(page, &seen->worst[i]);
    buffer_print(page, "</div>\n");
}

th_status report_write(const review *seen, evaluation *scored, const char *weights, const char *url,
                       th_error *error)
{
    const job *work = seen->work;
    buffer page = {0};
    buffer_print(&page, "%s", head);
    add_overview(&page, work, scored, weights);
    add_classes(&page, seen, &scored->classes);
    if (seen->rows)
        report_add_confusions(&page, seen);
    if (work->task.table->review)
        add_mistakes(&page, seen);
    buffer_print(&page, "</body></html>\n");
    const th_status status =
        storage_put(work->stores, url, page.data, page.bytes, TH_WRITE_ALWAYS, NULL, error);
    if (status == TH_OK)
        message_info("wrote %s (%s)", url, text_bytes(page.bytes).text);
    free(page.data);
    return status;
}
