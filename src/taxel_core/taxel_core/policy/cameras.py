"""Camera arguments, and the conversion of camera images for datasets and imitation policies."""

import re
from typing import Any, Protocol

import numpy as np

from taxel_core.errors import FileFormatError, IncompatiblePolicyError, InvalidArgumentError

MAX_IMAGE_AGE_S = 0.25  # An image from a USB camera is often 100 ms old on arrival.

# By encoding: the channel count, and the channels that hold red, green and blue.
_CHANNEL_LAYOUTS = {
    "rgb8": (3, [0, 1, 2]),
    "bgr8": (3, [2, 1, 0]),
    "rgba8": (4, [0, 1, 2]),
    "bgra8": (4, [2, 1, 0]),
    "mono8": (1, [0, 0, 0]),
    "8UC1": (1, [0, 0, 0]),
}
# By YUV 4:2:2 encoding: which of a pixel's two bytes is its luma. The other is U in even columns and V in odd ones.
_LUMA_INDICES = {"yuv422_yuy2": 0, "yuyv": 0, "yuv422": 1, "uyvy": 1}
# By Bayer encoding: the colors of a cell of 2 x 2 pixels, row by row.
_BAYER_PATTERNS = {f"bayer_{pattern}8": pattern for pattern in ("rggb", "bggr", "gbrg", "grbg")}
_BYTES_PER_PIXEL = (
    {encoding: channel_count for encoding, (channel_count, _) in _CHANNEL_LAYOUTS.items()}
    | dict.fromkeys(_LUMA_INDICES, 2)
    | dict.fromkeys(_BAYER_PATTERNS, 1)
)
# ITU-R BT.601 with limited range, which USB cameras send. The rows are Y, U and V, and the columns are R, G and B.
_YUV_OFFSETS = np.array([16, 128, 128], np.float32)
_YUV_TO_RGB = np.array([[1.1644, 1.1644, 1.1644], [0, -0.3918, 2.0172], [1.5960, -0.8130, 0]], np.float32)

_CAMERA_NAME_PATTERN = re.compile(r"[a-zA-Z]\w*", re.ASCII)
_TOPIC_PATTERN = re.compile(r"(/?[a-zA-Z]\w*)+", re.ASCII)
_ROUNDING_TOLERANCE_PX = 2  # Scaled sizes are rounded to even numbers.


class ImageMessage(Protocol):
    """The fields of a `sensor_msgs/Image`, from rclpy or from a bag."""

    encoding: str
    height: int
    width: int
    step: int
    data: Any  # Any buffer of bytes.


def parse_cameras(text: str) -> dict[str, str]:
    """Parse `NAME=TOPIC` pairs, separated by spaces or commas, into topics by camera name.

    Raises:
        InvalidArgumentError: A name or topic is invalid, or a name is repeated.
    """
    topics = {}
    for token in text.strip("[] ").replace(",", " ").split():
        name, _, topic = token.partition("=")
        if not (_CAMERA_NAME_PATTERN.fullmatch(name) and _TOPIC_PATTERN.fullmatch(topic)):
            raise InvalidArgumentError(
                f"a camera must be given as NAME=TOPIC, such as wrist=/camera/color/image_raw, got {text!r}"
            )
        if name in topics:
            raise InvalidArgumentError(f"the camera name {name} is repeated in {text!r}")
        topics[name] = topic
    return topics


def decode_rgb_image(image: ImageMessage) -> np.ndarray:
    """Return the RGB pixels (height, width, 3) of an image message.

    Raises:
        FileFormatError: The encoding is not supported, or the data does not match the dimensions.
    """
    if image.encoding not in _BYTES_PER_PIXEL:
        raise FileFormatError(f"image encoding must be one of {', '.join(_BYTES_PER_PIXEL)}, got {image.encoding!r}")
    pixels = _unpack_pixels(image, _BYTES_PER_PIXEL[image.encoding])
    if image.encoding in _CHANNEL_LAYOUTS:
        _, rgb_channels = _CHANNEL_LAYOUTS[image.encoding]
        return pixels[..., rgb_channels]

    is_bayer = image.encoding in _BAYER_PATTERNS
    if image.width % 2 or (is_bayer and image.height % 2):
        raise FileFormatError(f"a {image.encoding} image cannot have the odd size {image.width} x {image.height}")
    if is_bayer:
        return _convert_bayer_to_rgb(pixels, _BAYER_PATTERNS[image.encoding])
    return _convert_yuv422_to_rgb(pixels, _LUMA_INDICES[image.encoding])


def _unpack_pixels(image: ImageMessage, bytes_per_pixel: int) -> np.ndarray:
    """Return the bytes of an image without row padding, shape (height, width, bytes_per_pixel)."""
    row_bytes = bytes_per_pixel * image.width
    is_step_valid = 0 < row_bytes <= image.step
    is_size_valid = 0 < image.height * image.step == len(image.data)
    if not (is_step_valid and is_size_valid):
        raise FileFormatError(
            f"a {image.width} x {image.height} {image.encoding} image cannot have "
            f"a step of {image.step} and {len(image.data)} bytes"
        )
    rows = np.frombuffer(image.data, np.uint8).reshape(image.height, image.step)
    return rows[:, :row_bytes].reshape(image.height, image.width, bytes_per_pixel)


def _convert_yuv422_to_rgb(pixels: np.ndarray, luma_index: int) -> np.ndarray:
    height, width, _ = pixels.shape
    chroma = pixels[..., 1 - luma_index].reshape(height, width // 2, 2).repeat(2, axis=1)
    rgb = (np.dstack([pixels[..., luma_index], chroma]) - _YUV_OFFSETS) @ _YUV_TO_RGB
    return rgb.round().clip(0, 255).astype(np.uint8)


def _convert_bayer_to_rgb(pixels: np.ndarray, pattern: str) -> np.ndarray:
    """Give the four pixels of each cell the cell's color. Images are scaled down later, so this loses little."""
    height, width, _ = pixels.shape
    cells = pixels.reshape(height // 2, 2, width // 2, 2).swapaxes(1, 2).reshape(height // 2, width // 2, 4)
    colors = np.array(list(pattern))
    rgb = np.dstack([cells[..., colors == color].mean(axis=-1) for color in "rgb"])
    return rgb.round().astype(np.uint8).repeat(2, axis=0).repeat(2, axis=1)


def compute_scaled_size(pixels: np.ndarray, max_side_px: int) -> tuple[int, int]:
    """Return an even height and width with the image's aspect ratio. The image is never scaled up."""
    scale = min(1, max_side_px / max(pixels.shape[:2]))
    height, width = (max(2, round(scale * side / 2) * 2) for side in pixels.shape[:2])
    return height, width


def resize_image(pixels: np.ndarray, size: tuple[int, ...]) -> np.ndarray:
    """Scale an image (height, width, 3) to the height and width in `size`.

    Raises:
        IncompatiblePolicyError: The aspect ratios differ, so the camera has a different field of view.
    """
    import torch

    height, width = pixels.shape[:2]
    new_height, new_width = size[:2]
    tolerance_px = _ROUNDING_TOLERANCE_PX + _ROUNDING_TOLERANCE_PX * width / height
    if abs(new_height * width / height - new_width) > tolerance_px:
        raise IncompatiblePolicyError(
            f"a camera image of {width} x {height} pixels does not have the aspect ratio of {new_width} x {new_height}"
        )
    batch = torch.tensor(pixels).permute(2, 0, 1)[None]
    scaled = torch.nn.functional.interpolate(batch, (new_height, new_width), mode="bilinear", antialias=True)
    return scaled[0].permute(1, 2, 0).numpy()
