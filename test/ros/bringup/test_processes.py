"""Selection of a private ROS domain."""

import os
import socket

from taxel_ros.bringup.processes import use_private_domain


def test_domain_with_a_remaining_participant_is_not_selected():
    with socket.socket(type=socket.SOCK_DGRAM) as participant:
        with use_private_domain():
            used_domain_id = int(os.environ["ROS_DOMAIN_ID"])
            participant_id = 4
            participant.bind(("127.0.0.1", 7400 + 250 * used_domain_id + 10 + 2 * participant_id))
        with use_private_domain():
            assert int(os.environ["ROS_DOMAIN_ID"]) != used_domain_id
