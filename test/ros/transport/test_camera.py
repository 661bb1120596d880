"""Receiving full-size images from a camera in another process."""

import subprocess
import sys
from contextlib import contextmanager

from taxel_ros.bringup.processes import use_private_domain
from taxel_ros.client import GraphClient
from taxel_ros.transport.camera import subscribe_camera

CAMERA_SCRIPT = """
import array, sys, time
import rclpy
from rclpy.qos import QoSProfile, ReliabilityPolicy
from sensor_msgs.msg import Image

reliability, image_bytes, first_index, end_index = sys.argv[1], *map(int, sys.argv[2:])
rclpy.init()
qos_profile = QoSProfile(depth=10, reliability=ReliabilityPolicy[reliability])
publisher = rclpy.create_node("camera").create_publisher(Image, "image_raw", qos_profile)
while not publisher.get_subscription_count():
    time.sleep(0.05)
for index in range(first_index, end_index):
    publisher.publish(Image(data=array.array("B", bytes([min(index, 255)]) * image_bytes)))
    time.sleep(0.03)
sys.stdin.read()
"""


@contextmanager
def run_camera(reliability, image_bytes, indices):
    """Publish one image per index. Every byte of an image is its index, limited to 255."""
    arguments = [reliability, str(image_bytes), str(indices.start), str(indices.stop)]
    with subprocess.Popen([sys.executable, "-c", CAMERA_SCRIPT, *arguments], stdin=subprocess.PIPE) as process:
        try:
            yield
        finally:
            process.kill()


def test_subscription_is_lossless_for_a_reliable_camera_and_adapts_to_best_effort():
    received_indices = []
    with use_private_domain(), GraphClient() as client:
        subscribe_camera(client.node, "image_raw", lambda serialized: received_indices.append(serialized[-10]))
        with run_camera("RELIABLE", 1280 * 720 * 3, range(10)):
            client.wait_for(lambda: 9 in received_indices, 60, lambda: f"received only {received_indices}")
        assert received_indices == list(range(10))
        with run_camera("BEST_EFFORT", 96 * 96 * 3, range(255, 10_000)):
            client.wait_for(lambda: 255 in received_indices, 60, "no image from the best-effort camera")
