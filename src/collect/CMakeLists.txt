kerntap_module(collect LINK kt_wire kt_vendor kt_symbols kt_capture)
