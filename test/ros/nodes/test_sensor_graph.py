"""The `sensor` profile on the wall clock, with the TSF-85 pads of `taxel emulate`."""

import subprocess
import sys
from collections import defaultdict
from functools import partial

import numpy as np
import pytest
from geometry_msgs.msg import WrenchStamped
from rclpy.qos import QoSProfile
from sensor_msgs.msg import Image, Imu, PointCloud2

from support.graph import start_emulator_for_profile, wait_for_graph
from taxel_core.faults import FaultCode
from taxel_ros.bringup.processes import Graph
from taxel_ros.client import GraphClient
from taxel_ros.transport.messages import to_nanoseconds

pytestmark = pytest.mark.wall_clock

PER_SAMPLE_TYPES = {"counts": Image, "response": Image, "geometry": PointCloud2, "force": Image, "change": Image}
PER_PAD_TYPES = {"left/wrench": WrenchStamped, "right/imu": Imu, "left/dynamic": Image}

STALLED_SUBSCRIBER_SCRIPT = """
import os, signal, rclpy, sensor_msgs.msg

def on_counts(_):
    print(flush=True)
    os.kill(os.getpid(), signal.SIGSTOP)

rclpy.init()
node = rclpy.create_node("stalled")
node.create_subscription(sensor_msgs.msg.Image, "tactile/counts", on_counts, 10)
rclpy.spin(node)
"""


def record_tactile_topics(client, message_types):
    """Subscribe to `tactile/<name>` for each name. Return a dict that fills with the messages by name and stamp."""
    received = defaultdict(dict)

    def on_message(name, message):
        received[name][to_nanoseconds(message.header.stamp)] = message

    for name, message_type in message_types.items():
        client.subscribe(message_type, f"tactile/{name}", partial(on_message, name), QoSProfile(depth=2000))
    return received


@pytest.mark.parametrize(("driver", "firmware"), [("taxel", "2.2.0"), ("apart", "1.0.6")])
def test_every_topic_carries_each_sample_with_its_stamp(emulated_calibration, driver, firmware):
    message_types = PER_SAMPLE_TYPES | PER_PAD_TYPES
    with (
        start_emulator_for_profile("--firmware", firmware) as (profile_name, arguments),
        Graph(profile_name, arguments | {"driver": driver}),
        GraphClient() as client,
    ):
        received = record_tactile_topics(client, message_types)
        wait_for_graph(client, lambda: all(len(received[name]) > 150 for name in message_types))

    common_stamps_ns = sorted(set.intersection(*(set(received[name]) for name in PER_SAMPLE_TYPES)))
    assert np.median(np.diff(common_stamps_ns)) == pytest.approx(2e6, rel=0.01)

    counts, response, cloud = (received[name][common_stamps_ns[-1]] for name in ("counts", "response", "geometry"))
    assert (counts.height, counts.width, counts.encoding, response.encoding) == (14, 4, "16UC1", "32FC1")
    assert np.frombuffer(counts.data, "<u2") == pytest.approx(emulated_calibration.rest_counts.ravel(), abs=25)

    points = np.frombuffer(cloud.data, [(field.name, "<f4") for field in cloud.fields])
    assert len(cloud.fields) == 16
    assert np.array_equal(points["r"], np.frombuffer(response.data, "<f4"))
    assert (points["x"][0], points["x"][-1]) == pytest.approx((0.0425, -0.0425))

    assert next(iter(received["right/imu"].values())).linear_acceleration.z == pytest.approx(9.80665)
    assert 0 <= next(iter(received["left/wrench"].values())).wrench.force.z < 0.1


def test_stalled_reliable_subscriber_does_not_delay_other_subscribers():
    with (
        start_emulator_for_profile() as (profile_name, arguments),
        Graph(profile_name, arguments),
        GraphClient() as client,
        subprocess.Popen([sys.executable, "-c", STALLED_SUBSCRIBER_SCRIPT], stdout=subprocess.PIPE) as subscriber,
    ):
        try:
            subscriber.stdout.readline()
            received = record_tactile_topics(client, {"counts": Image})
            wait_for_graph(client, lambda: len(received["counts"]) > 1500)
        finally:
            subscriber.kill()
    assert np.percentile(np.diff(sorted(received["counts"])), 95) < 2.2e6


def test_only_counts_and_change_are_published_without_a_calibration():
    with (
        start_emulator_for_profile() as (profile_name, arguments),
        Graph(profile_name, {"port": arguments["port"]}),
        GraphClient() as client,
    ):
        received = record_tactile_topics(client, PER_SAMPLE_TYPES)
        wait_for_graph(client, lambda: len(received["change"]) > 50)
        assert client.tactile.code == FaultCode.NO_CALIBRATION
    assert set(received) == {"counts", "change"}
