kerntap_module(analyze LINK kt_capture kt_counters kt_symbols Threads::Threads m)
