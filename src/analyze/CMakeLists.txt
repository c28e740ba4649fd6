kerntap_module(analyze LINK kt_capture kt_symbols Threads::Threads m)
