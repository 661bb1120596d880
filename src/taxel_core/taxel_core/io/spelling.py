"""Matching of a name that a user typed against the valid names, to suggest a correction."""

import difflib
from collections.abc import Iterable

from taxel_core.errors import FileFormatError

# Thresholds on difflib's similarity ratio, which is 1 for equal names.
SUGGESTION_SIMILARITY = 0.6  # Similar enough to suggest for a name that is known to be invalid.
TYPO_SIMILARITY = 0.85  # About one wrong character in eight: similar enough to reject a name that could be valid.


class UnknownKeyError(FileFormatError):
    """A key of a file is unknown, misspelt or at the wrong level.

    Attributes:
        key: The dotted path of the key.
        suggestion: The dotted path of the key that was probably meant, or None.
    """

    def __init__(self, message: str, *, key: str = "", suggestion: str | None = None) -> None:
        super().__init__(message)
        self.key = key
        self.suggestion = suggestion


def normalize_name(name: str) -> str:
    """Return the letters and digits of `name` in lower case."""
    return "".join(filter(str.isalnum, name.casefold()))


def find_similar_name(
    name: str, valid_names: Iterable[str], min_similarity: float = SUGGESTION_SIMILARITY
) -> str | None:
    """Return the valid name that is most similar to `name`, or None. Case and separators are ignored."""
    names_by_normalized_name = {normalize_name(valid_name): valid_name for valid_name in valid_names}
    matches = difflib.get_close_matches(normalize_name(name), names_by_normalized_name, n=1, cutoff=min_similarity)
    return names_by_normalized_name[matches[0]] if matches else None


def format_name_hint(name: str, valid_names: Iterable[str]) -> str:
    """Return the end of an error message for an invalid `name`: the most similar valid name, or else all of them."""
    valid_names = list(valid_names)
    suggestion = find_similar_name(name, valid_names)
    return f"did you mean {suggestion}?" if suggestion else f"choose from {', '.join(valid_names)}"
