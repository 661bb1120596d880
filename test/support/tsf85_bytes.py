"""The packets of a TSF-85 hub, built from the vendor's documentation and independently of Taxel's emulator."""

import random
import struct
from functools import cache

import numpy as np

from taxel_core.calibration import Orientation
from taxel_devices.tactile.tsf85.frames import FrameBuilder
from taxel_devices.tactile.tsf85.protocol import PacketParser


@cache
def make_counts(index):
    """Return counts (2, 28) that are unique to a sample, and contain header bytes and terminal control characters."""
    rng = np.random.default_rng(index)
    counts = rng.integers(0, 65536, (2, 28))
    counts[rng.integers(2), rng.integers(26) :][:2] = [0x9A00, 0x6156]
    counts[:, 27] = rng.choice([0x0D0A, 0x1113, 0x009A, 0x9A00], 2)
    return counts


def encode_sample(index, fingers=(0, 1)):
    """Encode the sample at `index` ms as firmware 1.1.8 and 2.2.0 do. The last finger is stamped 37 µs later."""
    packets = []
    for finger in fingers:
        time_us = 1000 * index + (37 if finger == fingers[-1] else 0)
        time_record = struct.pack(">BQ", 0x70 | finger << 2, time_us)
        packets.append(_encode_packet(_encode_taxels(finger, index) + _encode_auxiliary(finger, index) + time_record))
    return b"".join(packets)


def encode_early_sample(index):
    """Encode the sample at `index` ms as firmware 1.1.3 does, with arbitrary check bytes."""
    sample = bytearray(encode_sample(index))
    sample[1::90] = _make_check_bytes(index, 2)
    return bytes(sample)


def encode_legacy_sample(index):
    """Encode the sample at `index` ms as firmware 1.0.6 does."""
    time_record = struct.pack(">BH", 0x70, index % 65536)
    payloads = (
        _encode_taxels(0, index),
        _encode_taxels(1, index),
        _encode_auxiliary(0, index) + _encode_auxiliary(1, index) + time_record,
    )
    return b"".join(map(_encode_packet, payloads, _make_check_bytes(index, 3)))


def parse_stream(stream, chunk_size=64, orientation=None):
    """Pass `stream` through Taxel's parser in chunks. Return the frames and their `FrameBuilder`."""
    parser = PacketParser()
    builder = FrameBuilder(orientation or Orientation(), shared_clock=True)
    frames = []
    for offset in range(0, len(stream), chunk_size):
        frames += builder.push(parser.feed(stream[offset : offset + chunk_size]), 0)
    return frames, builder


def _encode_taxels(finger, index):
    return struct.pack(">B28H", 0x10 | finger << 2, *make_counts(index)[finger])


def _encode_auxiliary(finger, index):
    finger_bits = finger << 2
    dynamic = struct.pack(">Bh", 0x20 | finger_bits, index % 1000 - 500)
    accelerometer = struct.pack(">B3h", 0x30 | finger_bits, 0, -8192, 16384)
    gyroscope = struct.pack(">B3h", 0x40 | finger_bits, 131, 0, 0)
    temperature = struct.pack(">Bh", 0x60 | finger_bits, 25)
    return dynamic + accelerometer + gyroscope + temperature


def _make_check_bytes(index, count):
    """Return arbitrary check bytes. Half of them equal another byte of a header."""
    rng = random.Random(index)
    return [rng.choice([0x9A, 0x00, 0x61, 0x56]) if rng.random() < 0.5 else rng.randrange(256) for _ in range(count)]


def _encode_packet(payload, check_byte=0):
    return bytes([0x9A, check_byte, 0x61, len(payload)]) + payload
