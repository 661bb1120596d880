"""Tactile masks, which select the representations (G, F and C) that a policy receives."""

from taxel_core.errors import InvalidArgumentError

MASK_LETTERS = "GFC"
MASKS = ("none", "G", "F", "C", "GF", "GC", "FC", "GFC")


def parse_mask(text: str) -> str:
    """Return the member of `MASKS` for `text`: "none", or the letters G, F and C in any order and case.

    Raises:
        InvalidArgumentError: `text` is empty or has other characters.
    """
    letters = text.strip().upper()
    if letters == "NONE":
        return "none"
    if not letters or not set(letters) <= set(MASK_LETTERS):
        raise InvalidArgumentError(f"mask must be none or any of the letters G, F and C, such as GF, got {text!r}")
    return "".join(letter for letter in MASK_LETTERS if letter in letters)


def to_mask_bits(mask: str) -> list[float]:
    """Convert a member of `MASKS` to [m_G, m_F, m_C], each 0 or 1."""
    return [float(letter in mask) for letter in MASK_LETTERS]
