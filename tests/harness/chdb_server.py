"""chdb_server.py LIBRARY ARGUMENT...: runs clickhouse-local, which chDB's library holds."""

import ctypes
import sys

library = ctypes.CDLL(sys.argv[1])
library.chdb_query_cmdline.restype = ctypes.c_void_p
library.chdb_result_error.restype = ctypes.c_char_p
words = [word.encode() for word in ("clickhouse", *sys.argv[2:])]
result = library.chdb_query_cmdline(len(words), (ctypes.c_char_p * len(words))(*words))
sys.exit((library.chdb_result_error(ctypes.c_void_p(result)) or b"the server's query ended").decode())
