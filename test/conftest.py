"""Settings and fixtures for all tests. Fixtures import heavy packages lazily, so that other tests start quickly."""

import json
import os
from pathlib import Path

import numpy as np
import pytest
from hypothesis import settings

from taxel_core.calibration import Calibration, ResponseParams
from taxel_core.calibration.protocols import build_paper_protocol, build_short_protocol
from taxel_core.config.resources import get_emulated_calibration_path, get_shipped_model_path

DATA_DIRECTORY = Path(__file__).parent / "data"

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=60, database=None)
settings.load_profile("seeded")
os.environ["ROS_AUTOMATIC_DISCOVERY_RANGE"] = "LOCALHOST"


@pytest.fixture(scope="session", autouse=True)
def ros_home(tmp_path_factory):
    """Keep logs and saved baselines out of the user's home directory."""
    os.environ["ROS_HOME"] = str(tmp_path_factory.mktemp("ros"))


@pytest.fixture(scope="session")
def emulated_calibration():
    """The calibration of the emulated TSF-85 pads."""
    return Calibration.load(get_emulated_calibration_path())


@pytest.fixture(scope="session")
def bundle():
    """The shipped grasp-force policy."""
    from taxel_core.policy.bundle import Bundle

    return Bundle(get_shipped_model_path("grasp-force"))


@pytest.fixture(scope="session")
def scanned_objects():
    """The directory of the scanned YCB meshes."""
    directory = Path(__file__).parents[2] / "shared" / "data" / "outside" / "ycb"
    if not directory.is_dir():
        pytest.skip(f"the scanned YCB objects are not in {directory}")
    return directory


@pytest.fixture(scope="session")
def session_table():
    """The path of a synthetic contact table that was generated outside this project."""
    return DATA_DIRECTORY / "calibration_session.csv"


@pytest.fixture(scope="session")
def session_presses(session_table):
    """The presses in `session_table`."""
    from taxel_tools.calibrating.contact_table import ContactTable

    return ContactTable(session_table).read_presses()


@pytest.fixture(scope="session")
def session_truth():
    """The true parameters and gains of `session_table`, and its rows that were pressed on the wrong taxel."""
    truth = json.loads((DATA_DIRECTORY / "calibration_session.truth.json").read_text())
    beta = np.array(list(truth["beta"].values()))
    return ResponseParams.from_dict(truth), beta, truth["wrong_data_rows"]


@pytest.fixture(scope="session")
def paper_protocol_session():
    """A `GroundTruth` and its simulated presses for the paper's protocol."""
    from support.synthetic import GroundTruth

    truth = GroundTruth(ResponseParams(sigma_mm=(1.8, 1.4), eta=0.6, gamma=0.55), seed=11)
    return truth, truth.simulate_presses(build_paper_protocol())


@pytest.fixture(scope="session")
def short_protocol_session():
    """A `GroundTruth` and its simulated presses for the short protocol, whose weights are exact."""
    from support.synthetic import GroundTruth

    truth = GroundTruth(seed=12, force_error_n=0)
    return truth, truth.simulate_presses(build_short_protocol())
