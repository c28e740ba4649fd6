kerntap_module(symbols LINK kt_base stdc++)
