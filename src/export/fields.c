#include "export/fields.h"

#include <math.h>
#include <string.h>

#include "base/text.h"
#include "base/yajl.h"

void kt_field_int(struct kt_buffer *out, int64_t value)
{
	char digits[20], *first = digits + sizeof digits;
	uint64_t left = value < 0 ? -(uint64_t)value : (uint64_t)value;
	do
		*--first = (char)('0' + left % 10);
	while (left /= 10);
	if (value < 0)
		*--first = '-';
	kt_buffer_add(out, first, (size_t)(digits + sizeof digits - first));
}

void kt_field_real(struct kt_buffer *out, double value)
{
	if (fabs(value) < 0x1p63 && value == (double)(int64_t)value) {
		kt_field_int(out, (int64_t)value);
		return;
	}
	struct kt_label label = kt_text_real(value);
	kt_buffer_add(out, label.text, strlen(label.text));
}

void kt_field_json_real(struct kt_buffer *out, double value)
{
	if (isinf(value))
		kt_buffer_printf(out, value < 0 ? "-1e999" : "1e999");
	else
		kt_field_real(out, value);
}

void kt_json_texts_free(struct kt_json_texts *texts)
{
	if (texts->generator)
		yajl_gen_free(texts->generator);
	kt_map_free(&texts->places);
	kt_buffer_free(&texts->quoted);
}

static void keep(void *buffer, const char *text, size_t size)
{
	kt_buffer_add(buffer, text, size);
}

static const char *quote(struct kt_json_texts *texts, const char *text)
{
	const uint64_t *known = kt_map_find(&texts->places, (uintptr_t)text);
	if (known)
		return (const char *)texts->quoted.data + *known;
	if (!texts->generator && !(texts->generator = kt_yajl_generator(keep, &texts->quoted)))
		return NULL;
	size_t offset = texts->quoted.size;
	yajl_gen_reset(texts->generator, NULL);
	yajl_gen_string(texts->generator, (const unsigned char *)text, strlen(text));
	kt_buffer_byte(&texts->quoted, '\0');
	if (texts->quoted.failed || kt_map_put(&texts->places, (uintptr_t)text, offset, NULL))
		return NULL;
	return (const char *)texts->quoted.data + offset;
}

void kt_field_json(struct kt_buffer *out, struct kt_json_texts *texts, const char *text)
{
	const char *quoted = text ? quote(texts, text) : "null";
	if (quoted)
		kt_buffer_add(out, quoted, strlen(quoted));
	else
		out->failed = true;
}
