kerntap_cuda_program(replay-runs runs.cu)
