/* A file of derived metrics: read, then evaluated beside the built-in ones. */
#include "fuzz.h"

#include <string.h>

#include "counters/formula.h"

static double measure(void *context, const char *name)
{
	(void)context;
	kt_formula_input_means(name, "dram__bytes.sum");
	static const double values[] = { 3, 0, NAN, -1.5, 1e308 };
	return values[strlen(name) % KT_COUNT(values)];
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	KT_AUTOFREE char *text = fuzz_text(data, size);
	KT_AUTO(kt_formulas_free) struct kt_formulas formulas = { 0 };
	if (!fuzz_accepted(kt_formulas_add_text(&formulas, text, "input", &fuzz_error)))
		return 0;
	size_t count = formulas.list.count;
	MUST(kt_formulas_add_built_in(&formulas, &fuzz_error));
	for (size_t i = 0; i < count; i++) {
		const char *name = formulas.list.items[i].name;
		REQUIRE(kt_formulas_find(&formulas, name)->users);
		REQUIRE(!isinf(kt_formulas_evaluate(&formulas, name, measure, NULL)));
	}
	return 0;
}
