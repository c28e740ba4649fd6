#include "view/window_plots.h"

#include "base/clock.h"

/* The stretches of one plot, and of all plots together. */
enum { FEWEST_STRETCHES = 30, MOST_STRETCHES = 300, ALL_STRETCHES = 60000 };

static void write_plot(const struct kt_window *window, const struct kt_window_metric *metric,
		       size_t stretches, struct kt_json *json)
{
	const struct kt_axis *axis = &window->set->axes.items[metric->series->axis];
	size_t rows = metric->series->values.count;
	size_t step = rows <= 2 * stretches ? 1 : rows / stretches + 1;
	kt_json_array(json, NULL);
	for (size_t first = 0; first < rows; first += step) {
		size_t least = first, greatest = first;
		double low = INFINITY, high = -INFINITY;
		for (size_t row = first; row < KT_MIN(first + step, rows); row++) {
			double value = kt_window_value(window, metric, row);
			if (value < low) {
				low = value;
				least = row;
			}
			if (value > high) {
				high = value;
				greatest = row;
			}
		}
		const size_t kept[] = { KT_MIN(least, greatest), KT_MAX(least, greatest) };
		for (size_t i = least == greatest; i < KT_COUNT(kept); i++) {
			int64_t ns = axis->times_ns.items[kept[i]] - window->set->start_ns;
			kt_json_real(json, NULL, (double)ns / KT_SECOND);
			kt_json_real(json, NULL, kt_window_value(window, metric, kept[i]));
		}
	}
	kt_json_array_end(json);
}

void kt_window_write_plots(const struct kt_window *window, struct kt_json *json)
{
	size_t stretches = ALL_STRETCHES / KT_MAX(window->metrics.count, 1);
	kt_json_array(json, NULL);
	for (size_t i = 0; i < window->metrics.count; i++)
		write_plot(window, &window->metrics.items[i],
			   KT_CLAMP(stretches, FEWEST_STRETCHES, MOST_STRETCHES), json);
	kt_json_array_end(json);
}
