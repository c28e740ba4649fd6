/* PyTorch's operators and modules. They nest within their thread. */
#pragma once

#include "wire/records.h"

#define KT_PYTORCH_OPERATORS_OPTION "torch_operators"

enum { KT_WIRE_OPERATOR_BEGIN = KT_WIRE_PYTORCH_BASE, KT_WIRE_OPERATOR_END };

struct kt_wire_operator {
	struct kt_wire_head head; /* value: its name, when it begins */
	uint32_t object;	  /* text: "torch", or "torch.nn" for a module */
	int64_t time_ns;
};
