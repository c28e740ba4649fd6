/* An OpenCL layer that gives every device a name of 300 letters, and the identity of the
 * first GPU of CUDA's double. */
#include <CL/cl_ext.h>
#include <CL/cl_layer.h>
#include <string.h>

static cl_icd_dispatch driver, own;

static cl_int get_device_info(cl_device_id device, cl_device_info name, size_t room, void *value,
			      size_t *size)
{
	enum { LETTERS = 300 };
	if (name == CL_DEVICE_UUID_KHR && value) {
		memcpy(value, (char[CL_UUID_SIZE_KHR]){ 1 }, CL_UUID_SIZE_KHR);
		return CL_SUCCESS;
	}
	if (name == CL_DEVICE_VENDOR_ID && value) {
		*(cl_uint *)value = 0x10de;
		return CL_SUCCESS;
	}
	if (name != CL_DEVICE_NAME)
		return driver.clGetDeviceInfo(device, name, room, value, size);
	if (value && room <= LETTERS)
		return CL_INVALID_VALUE;
	if (value)
		((char *)memset(value, 'x', LETTERS))[LETTERS] = '\0';
	if (size)
		*size = LETTERS + 1;
	return CL_SUCCESS;
}

cl_int clInitLayer(cl_uint num_entries, const cl_icd_dispatch *target_dispatch,
		   cl_uint *num_entries_ret, const cl_icd_dispatch **layer_dispatch_ret)
{
	own = driver = *target_dispatch;
	own.clGetDeviceInfo = get_device_info;
	*num_entries_ret = num_entries;
	*layer_dispatch_ret = &own;
	return CL_SUCCESS;
}

cl_int clGetLayerInfo(cl_layer_info param_name, size_t param_value_size, void *param_value,
		      size_t *param_value_size_ret)
{
	(void)param_value_size, (void)param_value_size_ret;
	if (param_name != CL_LAYER_API_VERSION)
		return CL_INVALID_VALUE;
	*(cl_layer_api_version *)param_value = CL_LAYER_API_VERSION_100;
	return CL_SUCCESS;
}
