"""The links through third-party ROS drivers."""

from unittest import mock

import pytest

from taxel_devices.gripper.registers import CommandRegisters
from taxel_devices.gripper.transports.relays import ActionRelay, RegisterRelay, get_joint_states_topic
from taxel_devices.ports import LinkError

STATUS_FIELDS = {"g_act": 1, "g_gto": 1, "g_sta": 3, "g_obj": 2, "g_flt": 0, "g_pr": 90, "g_po": 88}


def test_register_relay_sends_move_without_reset():
    messages = []
    relay = RegisterRelay("input", messages.append, lambda: 0.0)
    relay.receive_status(STATUS_FIELDS)
    status = relay.exchange(CommandRegisters(go=True, target_ticks=91, current=29))
    assert status.position_ticks == 88
    assert messages == [{"r_act": 1, "r_gto": 1, "r_atr": 0, "r_pr": 91, "r_sp": 0, "r_fr": 29}]


def test_stale_status_raises_link_error():
    steady_clock = mock.Mock(return_value=0.0)
    relay = RegisterRelay("status_topic", mock.Mock(), steady_clock)
    relay.receive_status(STATUS_FIELDS)
    steady_clock.return_value = 0.2
    with pytest.raises(LinkError, match="status_topic"):
        relay.exchange(None)


@pytest.mark.parametrize("to_register", [int, round])
def test_action_goal_gives_same_registers_with_truncation_or_rounding(to_register):
    goals = []
    relay = ActionRelay("joint_states", goals.append, lambda: 0.0)
    relay.receive_position(60)
    for target_ticks in range(3, 231):
        relay.exchange(CommandRegisters(go=True, target_ticks=target_ticks, current=29))
    relay.exchange(CommandRegisters(go=False, current=29))
    # These are the conversions of Robotiq's ros2_control driver.
    assert [to_register(goal["position"][0] / 0.7929 * 227 + 3) for goal in goals] == [*range(3, 231), 60]
    assert {to_register(goal["velocity"][0] / 0.15 * 255) for goal in goals} == {0}
    assert {to_register(goal["effort"][0] / 235 * 255) for goal in goals} == {29}


@pytest.mark.parametrize("namespace", ["", "/", "hand/", "/cell/hand/"])
def test_joint_states_topic_is_in_namespace_of_action(namespace):
    assert get_joint_states_topic(f"{namespace}robotiq_gripper_controller/gripper_cmd") == f"{namespace}joint_states"
