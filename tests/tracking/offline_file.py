"""Reads the file that `wandb sync` uploads: a LevelDB log of protocol buffers."""

import struct

from wandb.proto.wandb_internal_pb2 import Record

BLOCK, HEADER = 32768, 7
WHOLE, LAST = 1, 4


def read_records(run_folder):
    [file] = run_folder.glob("wandb/offline-run-*/*.wandb")
    content = file.read_bytes()
    assert content.startswith(b":W&B")
    records, pending, position = [], b"", HEADER
    while position < len(content):
        if (left := BLOCK - position % BLOCK) < HEADER:
            position += left
            continue
        _, length, kind = struct.unpack_from("<IHB", content, position)
        pending += content[position + HEADER : position + HEADER + length]
        position += HEADER + length
        if kind in (WHOLE, LAST):
            records.append(Record.FromString(pending))
            pending = b""
    return records
