"""Writes the line tables of two standard modules, and the line that Python gives to each instruction."""

import argparse
import asyncio.base_events
import ctypes
import struct
import sys

line_of = ctypes.pythonapi.PyCode_Addr2Line
line_of.argtypes = [ctypes.py_object, ctypes.c_int]
MINOR = sys.version_info.minor


def write(*numbers):
    sys.stdout.buffer.write(struct.pack(f"{len(numbers)}i", *numbers))


def write_code(code):
    table = code.co_linetable if MINOR >= 10 else code.co_lnotab
    write(len(table))
    sys.stdout.buffer.write(table)
    write(code.co_firstlineno)
    for offset in range(0, len(code.co_code), 2):
        write(offset // 2 if MINOR >= 10 else offset, max(line_of(code, offset), 0))
    write(-1)
    for constant in code.co_consts:
        if isinstance(constant, type(code)):
            write_code(constant)


write(MINOR)
for module in (argparse, asyncio.base_events):
    with open(module.__file__, encoding="utf-8") as source:
        write_code(compile(source.read(), module.__file__, "exec"))
