#pragma once

#include "capture/reader.h"

/* Appends rocprofv3's agent_info.csv, made from `devices` and `device_properties`. */
KT_MUST_CHECK enum kt_status kt_csv_agents(const struct kt_capture *capture, struct kt_buffer *out,
					   struct kt_error *err);
