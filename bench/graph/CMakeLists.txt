kerntap_cuda_program(graph-gaps gaps.cu)
