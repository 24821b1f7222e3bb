#!/usr/bin/env python3
"""Copies a program, with the addresses in its USDT notes as they would be had prelink moved it.

Usage: move_notes.py FROM TO
"""

import re
import shutil
import struct
import sys
from pathlib import Path

image = bytearray(Path(sys.argv[1]).read_bytes())
for note in list(re.finditer(rb"\x03\0\0\0stapsdt\0", image)):
    addresses = struct.unpack_from("<3Q", image, note.end())
    struct.pack_into("<3Q", image, note.end(), *(address + 0x7000 for address in addresses))
Path(sys.argv[2]).write_bytes(image)
shutil.copymode(sys.argv[1], sys.argv[2])
