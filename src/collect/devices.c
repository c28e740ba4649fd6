#include <string.h>

#include "collect/session.h"

enum kt_status kt_session_reserve_device(struct kt_session *session,
					 const struct kt_wire_device *device, int64_t *number,
					 struct kt_error *err)
{
	struct kt_device row = kt_device_null;
#define TEXT(field)                                                                          \
	(*device->field ? kt_writer_text_sized(session->writer, device->field,               \
					       strnlen(device->field, sizeof device->field), \
					       &row.field, err)                              \
			: KT_OK)
	KT_TRY(TEXT(uuid));
	KT_TRY(TEXT(name));
	KT_TRY(TEXT(backend));
	KT_TRY(TEXT(kind));
	KT_TRY(TEXT(architecture));
#undef TEXT
	for (*number = 0; *number < (int64_t)session->devices.count; ++*number)
		if (session->devices.items[*number].uuid == row.uuid)
			return KT_OK;
	row.device = *number;
	row.compute_units = device->compute_units;
	row.memory_bytes = device->memory_bytes;
	row.clock_khz = device->clock_khz;
	row.memory_bytes_per_second = device->memory_bytes_per_second;
	row.warp_size = device->warp_size;
	row.threads_per_unit = device->threads_per_unit;
	row.blocks_per_unit = device->blocks_per_unit;
	row.registers_per_unit = device->registers_per_unit;
	row.shared_bytes_per_unit = device->shared_bytes_per_unit;
	return kt_vec_push(&session->devices, row, err);
}

enum kt_status kt_session_write_devices(struct kt_session *session, size_t count,
					struct kt_error *err)
{
	for (; session->written_device_count < count; session->written_device_count++)
		KT_TRY(kt_writer_add(session->writer, KT_TABLE_devices,
				     &session->devices.items[session->written_device_count], err));
	return KT_OK;
}

enum kt_status kt_session_device(struct kt_session *session, const struct kt_wire_device *device,
				 int64_t *number, struct kt_error *err)
{
	KT_TRY(kt_session_reserve_device(session, device, number, err));
	size_t place = (size_t)*number;
	if (place >= session->written_device_count && *device->backend)
		KT_TRY(kt_writer_text_sized(session->writer, device->backend,
					    strnlen(device->backend, sizeof device->backend),
					    &session->devices.items[place].backend, err));
	return kt_session_write_devices(session, place + 1, err);
}
