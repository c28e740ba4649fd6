kerntap_module(wire LINK kt_base)
