"""Loading of dynamics files."""

import pytest

from taxel_core.config.dynamics import Dynamics
from taxel_core.errors import FileFormatError


def test_numbers_with_exponent_or_quotes_are_accepted(tmp_path):
    path = tmp_path / "dynamics.yaml"
    path.write_text("{format_version: 1, gripper_latency_s: 1e-1, arm_latency_s: '0.03'}")
    assert Dynamics.load(path) == Dynamics(gripper_latency_s=0.1, arm_latency_s=0.03)


@pytest.mark.parametrize(("key", "value"), [("arm_latency_s", "5"), ("arm_latency_s", "true"), ("arm_lag_s", "0.03")])
def test_invalid_entry_is_rejected_with_its_key(tmp_path, key, value):
    path = tmp_path / "dynamics.yaml"
    path.write_text(f"{{format_version: 1, {key}: {value}}}")
    with pytest.raises(FileFormatError, match=key):
        Dynamics.load(path)
