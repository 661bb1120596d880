"""The Fast DDS settings, observed from outside a node."""

import os
import select
import socket
from pathlib import Path

import pytest

from support.graph import NODE_COMMAND, run_in_background
from taxel_core.errors import RequestRejectedError
from taxel_ros.bringup.processes import use_private_domain
from taxel_ros.client import GraphClient
from taxel_ros.fast_dds import choose_profile, enlarge_receive_buffers, get_domain_ports

BURST_DATAGRAM_COUNT = 100


def compute_rtps_discovery_port(participant_id):
    """Return the unicast discovery port that RTPS assigns to a participant. Its data port is the next one."""
    return 7400 + 250 * int(os.environ["ROS_DOMAIN_ID"]) + 10 + 2 * participant_id


@pytest.mark.wall_clock
def test_node_announces_itself_more_often_than_the_default():
    with use_private_domain(), socket.socket(type=socket.SOCK_DGRAM) as peer:
        peer.bind(("127.0.0.1", compute_rtps_discovery_port(3)))
        peer.settimeout(60)
        with run_in_background(*NODE_COMMAND, "response"):
            for _ in range(12):  # By default, Fast DDS sends six announcements and then one every 3 s.
                assert peer.recv(2048).startswith(b"RTPS")
                peer.settimeout(2.5)


def test_node_receives_requests_after_its_shared_memory_is_deleted():
    with use_private_domain(), run_in_background(*NODE_COMMAND, "response"):
        with GraphClient() as client:
            client.wait_for(lambda: "response" in client.node.get_node_names(), 60, "the node has not started")
        for port in get_domain_ports(int(os.environ["ROS_DOMAIN_ID"])):
            for library_name in ("fastdds", "fastrtps"):
                Path(f"/dev/shm/{library_name}_port{port}").unlink(missing_ok=True)
        with GraphClient() as new_client, pytest.raises(RequestRejectedError, match="use_sim_time"):
            new_client.set("response", use_sim_time=True)


@pytest.mark.parametrize("variable", ["FASTDDS_DEFAULT_PROFILES_FILE", "FASTRTPS_DEFAULT_PROFILES_FILE"])
def test_user_profile_is_not_overridden(variable):
    environment = {variable: "lab.xml"}
    choose_profile(environment)
    assert environment == {variable: "lab.xml"}


def count_buffered_datagrams(port):
    """Bind a socket with a small buffer, enlarge the domain's buffers, and count how much of a burst it holds."""
    with socket.socket(type=socket.SOCK_DGRAM) as receiver:
        receiver.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, 50_000)
        receiver.bind(("127.0.0.1", port))
        enlarge_receive_buffers(int(os.environ["ROS_DOMAIN_ID"]))
        assert os.get_blocking(receiver.fileno())
        for _ in range(BURST_DATAGRAM_COUNT):
            receiver.sendto(bytes(1000), receiver.getsockname())
        datagram_count = 0
        while select.select([receiver], [], [], 0.1)[0]:
            receiver.recv(1000)
            datagram_count += 1
        return datagram_count


def test_only_sockets_of_the_domain_get_a_larger_buffer_and_all_stay_blocking():
    with use_private_domain():
        assert count_buffered_datagrams(port=0) < BURST_DATAGRAM_COUNT
        assert count_buffered_datagrams(port=compute_rtps_discovery_port(0) + 1) == BURST_DATAGRAM_COUNT
