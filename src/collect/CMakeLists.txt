kerntap_module(collect LINK kt_wire kt_counters kt_symbols kt_capture)
