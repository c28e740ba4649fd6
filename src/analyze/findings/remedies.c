#include "analyze/findings/remedies.h"

#include "analyze/findings/step_kernels.h"
#include "base/strings.h"

enum { ANY = KT_FRAMEWORK_COUNT }; /* OpenCL's too */

static const char *const remedies[KT_REMEDY_COUNT][ANY + 1] = {
	[KT_REMEDY_GRAPH] = {
		[KT_FRAMEWORK_CUDA] = "Launch them as a graph (cudaStreamBeginCapture, then cudaGraphLaunch), or fuse them.",
		[KT_FRAMEWORK_ROCM] = "Launch them as a graph (hipStreamBeginCapture, then hipGraphLaunch), or fuse them.",
		[ANY] = "Fuse the kernels, or give each launch more work.",
		[KT_FRAMEWORK_PYTORCH] = "Launch them as a graph: torch.compile(model, mode=\"reduce-overhead\"), or torch.cuda.graph.",
		[KT_FRAMEWORK_JAX] = "Compile the whole step as one function: step = jax.jit(step).",
	},
	[KT_REMEDY_READ_ONCE] = {
		[ANY] = "Keep such values on the device, or read them less often.",
		[KT_FRAMEWORK_PYTORCH] = "In place of each .item() or .cpu(), keep the tensors and read them once: torch.stack(values).tolist().",
		[KT_FRAMEWORK_JAX] = "In place of each float(x), keep the arrays and read them once: jax.device_get(values).",
	},
	[KT_REMEDY_WAIT_LESS] = {
		[ANY] = "A queue keeps its own order, so synchronise only before reading a result.",
		[KT_FRAMEWORK_PYTORCH] = "Drop torch.cuda.synchronize(), and copy with .to(device, non_blocking=True).",
		[KT_FRAMEWORK_JAX] = "Call block_until_ready() only on the last result.",
	},
	[KT_REMEDY_PIN] = {
		[ANY] = "Copy from and to pinned memory (cudaMallocHost, hipHostMalloc, pin_memory=True).",
		[KT_FRAMEWORK_PYTORCH] = "Use pinned memory: DataLoader(..., pin_memory=True), or tensor.pin_memory().",
	},
	[KT_REMEDY_GATHER] = {
		[ANY] = "Gather them into a few large copies.",
		[KT_FRAMEWORK_PYTORCH] = "Gather them into a few large copies: torch.stack(parts).to(device).",
	},
	[KT_REMEDY_POOL] = {
		[ANY] = "Allocate once before the loop, or from a pool.",
		[KT_FRAMEWORK_CUDA] = "Allocate once before the loop, or from a pool (cudaMallocAsync).",
		[KT_FRAMEWORK_PYTORCH] = "Drop torch.cuda.empty_cache(), or set PYTORCH_CUDA_ALLOC_CONF=expandable_segments:True.",
	},
	[KT_REMEDY_LOAD_AHEAD] = {
		[ANY] = "Prepare the next input on other threads while the device works.",
		[KT_FRAMEWORK_PYTORCH] = "Prepare batches ahead, in more processes: DataLoader(..., num_workers=8, pin_memory=True).",
		[KT_FRAMEWORK_JAX] = "Prepare batches ahead on other threads, and jax.device_put the next before the step.",
	},
	[KT_REMEDY_MORE_WORKERS] = {
		[ANY] = "Its workers do not keep up: with pin_memory=True, raise num_workers if cores are free, or move some of their work to the GPU.",
	},
	[KT_REMEDY_COPY_AHEAD] = {
		[ANY] = "Use two buffers, and copy one on a queue of its own while kernels use the other.",
		[KT_FRAMEWORK_CUDA] = "Use two buffers, and cudaMemcpyAsync one on a stream of its own while kernels use the other.",
		[KT_FRAMEWORK_PYTORCH] = "Copy a step ahead: with torch.cuda.stream(side): batch.to(device, non_blocking=True).",
	},
	[KT_REMEDY_RIGHT_EVENT] = {
		[ANY] = "Use two buffers, and let a copy wait only for the last kernel that used its own.",
		[KT_FRAMEWORK_PYTORCH] = "Use two buffers, and let a copy wait only for its own: stream.wait_event(done[i % 2]).",
	},
	[KT_REMEDY_HIDE_COLLECTIVES] = {
		[ANY] = "Start each on a stream of its own, beside kernels that do not need its result.",
		[KT_FRAMEWORK_PYTORCH] = "Start each early, beside kernels that do not need its result: async_op=True, then wait().",
		[KT_FRAMEWORK_JAX] = "Set XLA_FLAGS=--xla_gpu_enable_latency_hiding_scheduler=true.",
	},
	[KT_REMEDY_FREEZE_GARBAGE] = {
		[ANY] = "Call gc.freeze() after set-up, and drop any gc.collect() from the loop.",
	},
	[KT_REMEDY_COMPILE_ONCE] = {
		[ANY] = "Build each kernel once before the loop, and pass what varies as arguments.",
		[KT_FRAMEWORK_PYTORCH] = "Pad inputs to a few shapes, or use torch.compile(dynamic=True); TORCH_LOGS=recompiles says why.",
		[KT_FRAMEWORK_JAX] = "Pad inputs to a few shapes, and call jax.jit once; JAX_EXPLAIN_CACHE_MISSES=1 says why.",
	},
};

const char *kt_remedy_for(const struct kt_run *run, enum kt_remedy remedy)
{
	const char *backend = NULL;
	for (size_t i = 0; !backend && i < run->devices.count; i++)
		if (run->devices.items[i].dispatches)
			backend = kt_capture_text(run->capture,
						  run->devices.items[i].properties.backend);
	if (kt_text_equals(backend, "opencl"))
		return remedies[remedy][ANY];
	return remedies[remedy][kt_framework_of(&run->kernels, backend)] ?: remedies[remedy][ANY];
}
