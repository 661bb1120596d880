"""The `sensor` profile with emulated FlexiTac pads."""

import threading
import time
from contextlib import closing

import numpy as np
import pytest
from flexitac import FlexiTacSensor
from sensor_msgs.msg import Image, PointCloud2

from support.flexitac_bytes import assert_only_frames_near_corruption_lost, encode_frames, make_frames
from support.graph import wait_for_graph
from taxel_core.calibration import Calibration
from taxel_core.config.resources import get_emulated_calibration_path
from taxel_devices.ports import Pty
from taxel_devices.tactile.flexitac.emulator import RealtimeFlexitacEmulator
from taxel_ros.bringup.processes import Graph, use_private_domain
from taxel_ros.client import GraphClient
from taxel_ros.client.recorder_subscriptions import RecorderSubscriptions
from taxel_ros.transport import messages, qos, topics
from taxel_tools.viewer.snapshot import SnapshotBuilder

pytestmark = pytest.mark.wall_clock

FRAME_MARKER = b"\xaa\x55"
ENCODED_FRAME_BYTES = len(FRAME_MARKER) + 12 * 32


def test_no_corrupt_frame_is_published_with_a_marker_in_the_data_and_dropped_bytes():
    rng = np.random.default_rng(0)
    frames = make_frames(rng, 12, [175], frame_count=200, pressed_frames=range(20, 200))
    encoded_frames = encode_frames(frames)
    corrupt_indices = rng.choice(range(25, 190), 20, replace=False)
    for frame_index, byte_index in zip(corrupt_indices, rng.integers(ENCODED_FRAME_BYTES, size=20), strict=True):
        encoded = encoded_frames[frame_index]
        encoded_frames[frame_index] = encoded[:byte_index] + encoded[byte_index + 1 :]

    def write_frames():
        for data in [*encoded_frames, FRAME_MARKER]:
            pty.write(data)
            time.sleep(0.01)

    images = []
    with (
        closing(Pty()) as pty,
        use_private_domain(),
        Graph("sensor", {"sensor": "flexitac", "port": pty.path}),
        GraphClient() as client,
    ):
        client.subscribe(Image, topics.COUNTS, images.append, qos.RECORD)
        wait_for_graph(client, lambda: pty.path in (client.tactile.error_message or ""))  # The port has been opened.
        writer = threading.Thread(target=write_frames)
        writer.start()
        wait_for_graph(client, lambda: not writer.is_alive())
        client.sleep(0.2)

    published_frames = [messages.decode_grid(image).astype(np.uint8).tobytes() for image in images]
    assert_only_frames_near_corruption_lost(frames, published_frames, corrupt_indices, first_index=20)
    assert {(image.height, image.width, image.encoding) for image in images} == {(12, 32, "16UC1")}


def test_press_on_two_boards_agrees_in_the_topics_the_viewer_and_the_vendor_package():
    calibration_path = get_emulated_calibration_path("flexitac")
    forces_n = np.zeros((2, 12, 32))
    forces_n[1, 3:5, 20:22] = 1.0
    message_types = {topics.FORCE: Image, topics.CHANGE: Image, topics.GEOMETRY: PointCloud2}
    received = {topic: [] for topic in message_types}
    snapshot_builder = SnapshotBuilder(live=True, heat_max_n=2.0)

    with closing(RealtimeFlexitacEmulator(Calibration.load(calibration_path))) as emulator:
        arguments = {"sensor": "flexitac", "port": ",".join(emulator.ports), "calibration": str(calibration_path)}
        with (
            use_private_domain(),
            Graph("sensor", arguments),
            GraphClient() as client,
            RecorderSubscriptions(client).record_to(snapshot_builder.add_message),
        ):
            for topic, message_type in message_types.items():
                client.subscribe(message_type, topic, received[topic].append)
            wait_for_graph(client, lambda: all(received.values()))
            emulator.set_forces(forces_n)
            client.sleep(0.5)
            snapshot = snapshot_builder.build_snapshot()
        with FlexiTacSensor(emulator.ports[1], baseline=27.0) as vendor_sensor:
            vendor_counts = vendor_sensor.read().raw

    assert messages.decode_grid(received[topics.FORCE][-1]) == pytest.approx((forces_n.ravel() / 4) ** 0.5, abs=0.05)
    changes = [messages.decode_grid(image).reshape(forces_n.shape) for image in received[topics.CHANGE]]
    assert max(change[1, 3, 20] for change in changes) > 0.9
    cloud = received[topics.GEOMETRY][-1]
    assert cloud.width * cloud.height == 768

    assert snapshot["grid"] == [2, 12, 32]
    assert len(snapshot["taxels_mm"]) == 768
    assert snapshot["heat_map"] == pytest.approx(forces_n.ravel() / 2, abs=0.07)
    assert snapshot["force_n"] == pytest.approx([0, 4], abs=0.3)

    assert vendor_counts == pytest.approx(27 + 51 * 0.95 * forces_n[1], abs=6)
