#include "tui/chart.h"

#include <math.h>

void chart_bar(Rect plot, int x, double share, Style style) {
    static const char *const eighths[] = {"▁", "▂", "▃", "▄", "▅", "▆", "▇", "█"};
    if (!(share > 0) || x < 0 || x >= plot.width)
        return;
    int left = int_max(1, (int)lround(fmin(share, 1) * plot.height * 8));
    for (int row = 0; row < plot.height && left > 0; row++, left -= 8) {
        int shade = style >= STYLE_WEIGHTS ? (2 * row + 1) * STYLE_SHADES / (2 * plot.height) : 0;
        paint_fill((Rect){plot.x + x, plot.y + plot.height - 1 - row, 1, 1}, style + shade,
                   eighths[int_min(left, 8) - 1]);
    }
}

void chart_marker(Rect plot, int x, Style style) {
    if (x >= 0 && x < plot.width)
        paint_fill((Rect){plot.x + x, plot.y, 1, plot.height}, style, "┊");
}

int chart_column(double value, double low, double high, int width) {
    if (value > high)
        return width;
    if (!(value >= low && high > low))
        return -1;
    return int_min((int)((value - low) / (high - low) * width), width - 1);
}

void axis_label(Axis *axis, int x, Style style, const char *text) {
    Rect place = axis->line;
    place.width = paint_width(text);
    if (x < 0 || x >= axis->line.width || place.width > axis->line.width ||
        axis->count == AXIS_LABELS)
        return;
    place.x += int_clamp(x - place.width / 2, 0, axis->line.width - place.width);
    for (const Rect *other = axis->taken; other < axis->taken + axis->count; other++)
        if (place.x <= other->x + other->width && other->x <= place.x + place.width)
            return;
    axis->taken[axis->count++] = place;
    paint_text(place, ALIGN_LEFT, style, text);
}

void chart_meter(Rect line, double share) {
    int filled = (int)lround(fmin(fmax(share, 0), 1) * line.width);
    paint_fill(rect_cut_left(&line, filled), STYLE_ACCENT, "━");
    paint_fill(line, STYLE_BORDER, "─");
}
