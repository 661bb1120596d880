"""The dataset writer against LeRobot's reader, and training on datasets in LeFlexiTac's layout."""

import json
import os
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from lerobot.datasets import LeRobotDataset
from synthetic_episodes import ACTION_NAMES, CAMERA_KEY, FPS, PAD_KEY, TASK, generate_episodes, make_frame
from tiny_policies import train_policy

from lerobot_policy_taxel.datasets import DatasetWriter, Episode, write_dataset
from lerobot_policy_taxel.inference import load_checkpoint
from taxel_core.errors import InvalidArgumentError, OutputExistsError
from taxel_core.policy.imitation import ACTION_KEY, STATE_KEY


def test_lerobot_reads_feature_descriptions(dataset_root):
    dataset = LeRobotDataset("local/data", dataset_root)
    assert dataset.num_episodes == 4
    assert len(dataset) == 64
    assert dataset.fps == FPS
    assert dataset.features[PAD_KEY] == {"dtype": "float32", "shape": (12, 32), "names": ["height", "width"]}
    assert dataset.features[ACTION_KEY]["names"] == ACTION_NAMES


def test_lerobot_reads_every_written_value(dataset_root):
    dataset = LeRobotDataset("local/data", dataset_root)
    episodes = list(generate_episodes())
    for index in range(len(dataset)):
        frame = dataset[index]
        episode_index, step = divmod(index, 16)
        expected = {key: values[step] for key, values in episodes[episode_index].frames.items()}
        assert frame["episode_index"] == episode_index
        assert frame["task"] == TASK
        assert frame["timestamp"] == pytest.approx(step / FPS)
        assert np.array_equal((255 * frame[CAMERA_KEY]).round().movedim(0, 2), expected.pop(CAMERA_KEY))
        for key, values in expected.items():
            assert np.array_equal(frame[key], values.astype(np.float32)), key


@pytest.mark.parametrize(
    ("key", "corrupt_values", "expected_pattern"),
    [
        (PAD_KEY, lambda heat_maps: heat_maps * 255, r"\[0, 1\]"),
        (PAD_KEY, lambda heat_maps: heat_maps[:, :8], r"\(8, 32\)"),
        (STATE_KEY, lambda states: states * np.nan, "NaN"),
        (CAMERA_KEY, lambda images: images / 255, "uint8"),
        (ACTION_KEY, lambda actions: actions[1:], "': 2"),
    ],
    ids=["range", "shape", "non_finite", "dtype", "frame_count"],
)
def test_invalid_episode_raises_with_its_index_and_writes_nothing(key, corrupt_values, expected_pattern, tmp_path):
    first_episode, second_episode = generate_episodes(2, 3)
    invalid_frames = second_episode.frames | {key: corrupt_values(second_episode.frames[key])}
    with pytest.raises(InvalidArgumentError, match=f"episode 1: .*{key}.*{expected_pattern}"):
        write_dataset(tmp_path / "data", [first_episode, Episode(invalid_frames, task="")], FPS)
    assert not any(tmp_path.iterdir())


def test_existing_dataset_is_not_overwritten(dataset_root):
    with pytest.raises(OutputExistsError):
        write_dataset(dataset_root, generate_episodes(), FPS)


def test_append_with_other_fps_is_rejected(dataset_root):
    with pytest.raises(InvalidArgumentError, match=f"fps={FPS}"):
        DatasetWriter(dataset_root, 30, append=True)


def test_video_encoding_keeps_scheduling_policy_of_caller(tmp_path):
    write_dataset(tmp_path / "data", generate_episodes(1, 3), FPS, video=True)
    assert os.sched_getscheduler(0) == os.SCHED_OTHER


def test_writer_copies_frames_and_discards_unsaved_episode(tmp_path):
    reused_frame = make_frame(1) | {ACTION_KEY: np.zeros(1)}
    with DatasetWriter(tmp_path / "data", FPS) as writer:
        for step in range(5):
            reused_frame[ACTION_KEY][:] = step
            writer.add_frame(reused_frame, "count")
            if step == 2:
                writer.save_episode()
    dataset = LeRobotDataset("local/data", tmp_path / "data")
    assert [float(dataset[index][ACTION_KEY]) for index in range(len(dataset))] == [0, 1, 2]


def write_leflexitac_dataset(root, pad_keys, pad_shape):
    """Write LeFlexiTac's features and extra `info.json` key, with LeRobot's writer only. Return the last frame.

    The right half of each pad is never loaded.
    """
    vector_keys = (STATE_KEY, ACTION_KEY)
    features = {key: {"dtype": "float32", "shape": (3,), "names": ACTION_NAMES} for key in vector_keys}
    features |= {key: {"dtype": "float32", "shape": pad_shape, "names": ["height", "width"]} for key in pad_keys}
    features[CAMERA_KEY] = {"dtype": "video", "shape": (64, 64, 3), "names": ["height", "width", "channels"]}
    dataset = LeRobotDataset.create("local/data", 30, features, root=root)
    rng = np.random.default_rng(0)
    is_loaded_column = np.arange(32) < 16
    for _ in range(8):
        frame = {key: rng.random(3, np.float32) for key in vector_keys}
        frame |= {key: rng.random(pad_shape, np.float32) * is_loaded_column for key in pad_keys}
        frame[CAMERA_KEY] = make_frame(1)[CAMERA_KEY]
        dataset.add_frame(frame | {"task": "insert the tube"})
    with ThreadPoolExecutor() as executor:  # See `DatasetWriter.save_episode`.
        executor.submit(dataset.save_episode).result()
    dataset.finalize()

    info_path = root / "meta/info.json"
    info = json.loads(info_path.read_text()) | {"tactile_sensors": {"primary": {"baud_rate": 2000000}}}
    info_path.write_text(json.dumps(info))
    return frame


@pytest.mark.parametrize(
    ("pad_keys", "pad_shape", "encoder"),
    [
        pytest.param([PAD_KEY], (12, 32), "mlp", id="primary"),
        pytest.param(["observation.tactile"], (16, 32), "cnn", id="unnamed"),
        pytest.param(["observation.tactile.left", "observation.tactile.right"], (16, 32), "gated", id="two_pads"),
    ],
)
def test_leflexitac_dataset_trains_with_bounded_response_to_unloaded_columns(
    pad_keys, pad_shape, encoder, tiny_options, tmp_path
):
    frame = write_leflexitac_dataset(tmp_path / "data", pad_keys, pad_shape)
    options = tiny_options["act"] | {"tactile_encoder": encoder}
    checkpoint = load_checkpoint(train_policy(tmp_path / "data", tmp_path / "run", 2, options))
    assert checkpoint.fps == 30
    assert checkpoint.metadata == {}

    reference_action = checkpoint.infer_plan([frame] * checkpoint.history_length).evaluate(0)
    for key in pad_keys:
        saturated_frame = frame | {key: np.ones(pad_shape)}
        action = checkpoint.infer_plan([saturated_frame] * checkpoint.history_length).evaluate(0)
        assert 0 < np.abs(action - reference_action).max() < 1


def test_error_message_for_dataset_without_pads_suggests_no_encoder(tiny_options, tmp_path):
    (episode,) = generate_episodes(1, 3)
    frames = {key: values for key, values in episode.frames.items() if key != PAD_KEY}
    write_dataset(tmp_path / "data", [Episode(frames, task="")], FPS)
    with pytest.raises(InvalidArgumentError, match="tactile_encoder=none"):
        train_policy(tmp_path / "data", tmp_path / "run", 1, tiny_options["act"])
