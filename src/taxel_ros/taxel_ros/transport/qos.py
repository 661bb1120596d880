"""QoS profiles.

Publishers are reliable and keep-last. Subscribers are best effort, so they match publishers of either reliability.
"""

from rclpy.qos import DurabilityPolicy, QoSProfile, ReliabilityPolicy

PUBLISH = QoSProfile(depth=50, reliability=ReliabilityPolicy.RELIABLE)
SUBSCRIBE = QoSProfile(depth=50, reliability=ReliabilityPolicy.BEST_EFFORT)
RECORD = QoSProfile(depth=2000, reliability=ReliabilityPolicy.BEST_EFFORT)
NEWEST = QoSProfile(depth=1, reliability=ReliabilityPolicy.BEST_EFFORT)
LATCHED = QoSProfile(depth=1, reliability=ReliabilityPolicy.RELIABLE, durability=DurabilityPolicy.TRANSIENT_LOCAL)
