/*
 * The CUDA toolkit's OpenCL loader takes no layers. Where programs get such a one, they are given
 * kerntap's copy of ocl-icd instead.
 */
#pragma once

#include "base/error.h"

struct kt_opencl_loader { /* both are NULL if the machine's own will do */
	char *folder;	  /* for LD_LIBRARY_PATH; it holds nothing but the loader */
	/* For OCL_ICD_VENDORS: a temporary folder that also lists the drivers of OCL_ICD_FILENAMES,
	 * which ocl-icd would not see. NULL if that is not set. */
	char *vendors;
};

KT_MUST_CHECK enum kt_status kt_opencl_loader_choose(struct kt_opencl_loader *loader,
						     struct kt_error *err);
void kt_opencl_loader_free(struct kt_opencl_loader *loader);
