"""Camera arguments and image conversion."""

from types import SimpleNamespace

import numpy as np
import pytest

from taxel_core.errors import FileFormatError, IncompatiblePolicyError, InvalidArgumentError
from taxel_core.policy.cameras import decode_rgb_image, parse_cameras, resize_image

ROWS = {"rgb8": [1, 2, 3], "bgra8": [1, 2, 3, 4, 0], "mono8": [7, 0]}  # One pixel, and any padding.


def create_image(encoding):
    row = ROWS[encoding]
    return SimpleNamespace(encoding=encoding, height=2, width=1, step=len(row), data=bytes(row * 2))


@pytest.mark.parametrize(("encoding", "rgb"), [("rgb8", [1, 2, 3]), ("bgra8", [3, 2, 1]), ("mono8", [7, 7, 7])])
def test_image_is_decoded_to_rgb_without_row_padding(encoding, rgb):
    assert decode_rgb_image(create_image(encoding)).tolist() == [[rgb], [rgb]]


# The 8-bit Y, U and V of ITU-R BT.601's color bars at full amplitude.
YUV_BY_RGB = {
    (255, 255, 255): (235, 128, 128),
    (255, 0, 0): (81, 90, 240),
    (0, 255, 0): (145, 54, 34),
    (0, 0, 255): (41, 240, 110),
    (0, 0, 0): (16, 128, 128),
}


@pytest.mark.parametrize(
    ("encoding", "byte_order"), [("yuv422_yuy2", "yuyv"), ("yuyv", "yuyv"), ("yuv422", "uyvy"), ("uyvy", "uyvy")]
)
def test_yuv422_color_bars_are_decoded(encoding, byte_order):
    data = bytes(yuv["yuv".index(component)] for yuv in YUV_BY_RGB.values() for component in byte_order)
    image = SimpleNamespace(encoding=encoding, height=1, width=len(data) // 2, step=len(data), data=data)
    assert decode_rgb_image(image)[0].astype(int) == pytest.approx(np.repeat(list(YUV_BY_RGB), 2, axis=0), abs=1)


@pytest.mark.parametrize(
    ("encoding", "cell"),
    [("bayer_rggb8", [[9, 4], [6, 1]]), ("bayer_bggr8", [[1, 4], [6, 9]]), ("bayer_gbrg8", [[4, 1], [9, 6]])],
)
def test_bayer_cells_are_decoded(encoding, cell):
    brightness = np.kron([[1, 2], [3, 4]], np.ones((2, 2), int))
    data = (np.tile(cell, (2, 2)) * brightness).astype(np.uint8).tobytes()
    image = SimpleNamespace(encoding=encoding, height=4, width=4, step=4, data=data)
    assert decode_rgb_image(image).tolist() == (brightness[..., None] * [9, 5, 1]).tolist()


@pytest.mark.parametrize(("encoding", "step"), [("yuyv", 2), ("bayer_rggb8", 1)])
def test_incomplete_color_cell_is_rejected(encoding, step):
    with pytest.raises(FileFormatError):
        decode_rgb_image(SimpleNamespace(encoding=encoding, height=1, width=1, step=step, data=bytes(step)))


def test_unsupported_encoding_is_rejected():
    image = create_image("rgb8")
    image.encoding = "16UC1"
    with pytest.raises(FileFormatError, match="16UC1"):
        decode_rgb_image(image)


@pytest.mark.parametrize("encoding", ROWS)
def test_truncated_image_is_rejected(encoding):
    image = create_image(encoding)
    image.data = image.data[: image.step]
    with pytest.raises(FileFormatError, match=f"{image.step} bytes"):
        decode_rgb_image(image)


def test_resize_preserves_uniform_image():
    assert (resize_image(np.full((480, 640, 3), 90, np.uint8), (72, 96)) == 90).all()


def test_resize_rejects_different_aspect_ratio():
    with pytest.raises(IncompatiblePolicyError, match="1280 x 720"):
        resize_image(np.zeros((720, 1280, 3), np.uint8), (72, 96))


def test_parse_cameras_maps_names_to_topics():
    assert parse_cameras("wrist=/camera/color/image_raw, top=top") == {"wrist": "/camera/color/image_raw", "top": "top"}


@pytest.mark.parametrize("text", ["wrist", "a=b a=c", "a.b=c", "a=/1"])
def test_parse_cameras_rejects_invalid_text(text):
    with pytest.raises(InvalidArgumentError):
        parse_cameras(text)
