"""Lookup of sensors and grids."""

import pytest

from taxel_core.errors import FileFormatError
from taxel_core.layout import FLEXITAC_16, TSF85, PadLayout
from taxel_core.sensors import DEFAULT_SENSOR, FLEXITAC_SENSOR, GRIDS, TSF85_SENSOR, Grid, get_sensor

USER_LAYOUT = PadLayout(rows=5, columns=5, size_mm=(20.0, 20.0))


def test_known_layout_selects_its_sensor():
    assert get_sensor(TSF85) is TSF85_SENSOR
    assert get_sensor(FLEXITAC_16, default=DEFAULT_SENSOR) is FLEXITAC_SENSOR


def test_user_defined_layout_requires_explicit_default():
    assert get_sensor(USER_LAYOUT, default=DEFAULT_SENSOR) is DEFAULT_SENSOR
    with pytest.raises(ValueError, match="rows=5"):
        get_sensor(USER_LAYOUT)


def test_taxel_count_identifies_each_grid():
    assert [Grid.from_taxel_count(grid.taxel_count) for grid in GRIDS] == GRIDS


def test_unsupported_taxel_count_is_rejected():
    with pytest.raises(FileFormatError, match="57"):
        Grid.from_taxel_count(57)
