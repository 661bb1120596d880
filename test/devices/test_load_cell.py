"""Parsing of a serial load cell's output."""

from contextlib import closing

import pytest
from hypothesis import given
from hypothesis import strategies as st

from support.waiting import wait_until
from taxel_devices.load_cell import ForceDecoder, LoadCell
from taxel_devices.load_cell_parser import LineOptions, parse_reading
from taxel_devices.ports import LinkError, Pty

STATUS_LINES = [
    "HX711 is busy",
    "Error 3",
    "Capacity: 5 kg",
    "Place 100 g on the scale",
    "500 g detected",
    "Firmware v1.2.3",
    "OL,GS,+9999999 g",
    "nan",
    "21.5 C",
    "87%",
    "3...",
    "1\N{REPLACEMENT CHARACTER}.5 N",
    "\N{REPLACEMENT CHARACTER}2.5 N",
]


@pytest.fixture
def pty():
    with closing(Pty()) as terminal:
        yield terminal


@pytest.fixture
def load_cell(pty):
    with closing(LoadCell(pty.path, 9600, LineOptions())) as reader:
        yield reader


def decode_stream(lines, **options):
    decoder = ForceDecoder(LineOptions(**options))
    return [force_n for line in lines if (force_n := decoder.decode_line(line)) is not None]


@pytest.mark.parametrize(
    ("line", "force_n"),
    [
        ("12.5 N", 12.5),
        ("Load: -0.5kg", -4.903),
        ("ST,GS,+  1000 g", 9.807),
        ("S S     100.00 g", 0.981),
        ("N     -   100.0 g", -0.981),
        ("wn000.50kg", 4.903),
        ("1e1N", 10),
        ("2 lbs", 8.896),
        ("-1.500 lbF", -6.672),
        ("8 ozF", 2.224),
        ("250 mN", 0.25),
        ("+07.50NTO", 7.5),
        ("\N{MINUS SIGN}3.0 N", -3),
        ("Weight [kg]: 0.5", 4.903),
        ("t_ms=1200 force_n=2.5", 2.5),
        ('{"weight": 500, "unit": "g"}', 4.903),
        ("31250,0.50,kg,22.50,0,", 4.903),
        ("31250,500,g", 4.903),
        ("12:30:01.250 -> 0.5 kg", 4.903),
        ("Reading: 2.0 lbs calibration_factor: -7050.00", 8.896),
        ("HX711 2: 3.5 N, peak 9.0 N, 0.2 N m, 21.5 °C", 3.5),
    ],
)
def test_line_with_unit_is_converted_to_newtons(line, force_n):
    assert decode_stream([line] * 10)[-1] == pytest.approx(force_n, abs=0.001)


@pytest.mark.parametrize(
    "line",
    ["0,45 kg", "1,250.5 g", "1 250 g", "12.5", "ready", "3 Nm", "N + 12.5", "+07.50NPO", "1 N 2 N", "1e999 N"],
)
def test_stream_without_unambiguous_force_is_rejected(line):
    with pytest.raises(ValueError, match=r"\S"):
        decode_stream([line] * 30)


@pytest.mark.parametrize(
    ("lines", "options", "force_n"),
    [
        (["0,50 kg"], {"has_decimal_comma": True}, 4.903),
        (["1200,500 g"], {"field": "2"}, 4.903),
        (["1200\t45000\t21.5"], {"field": "2", "newtons_per_unit": 1e-4}, 4.5),
        (["Fx: 1 N Fy: 2 N Fz: 3 N"], {"field": "Fz"}, 3),
        (["Sensor 1: 1.5 N", "Sensor 2: 2.5 N"], {"field": "sensor 2"}, 2.5),
        (["ADC: 80000", "Weight (g): 500"], {}, 4.903),
        (["ADC: 80000", "Weight (g): 500"], {"newtons_per_unit": 0.00981}, 4.903),
        (["ADC: 80000", "Weight (g): 500"], {"field": "adc", "newtons_per_unit": 1e-4}, 8),
        (["HX711 reading: 45000", "HX711 not found"], {"newtons_per_unit": 1e-4}, 4.5),
        (["45000", "45000", "45000", "Temperature: 21"], {"newtons_per_unit": 1e-4}, 4.5),
    ],
)
def test_force_is_selected_among_several_quantities(lines, options, force_n):
    forces_n = decode_stream(lines * 30, **options)
    assert len(forces_n) > 20
    assert forces_n == pytest.approx([force_n] * len(forces_n), abs=0.001)


@pytest.mark.parametrize(
    ("lines", "newtons_per_unit"),
    [
        (["ADC: 80000", "Weight: 500"], 1),
        (["Gross: 2 kg", "Net: 1 kg"], None),
        (["Sensor 1: 1.5 N", "Sensor 2: 2.5 N"], None),
        (["0.5 kg"], 1),
        (["ADC: 80000", "0.5 kg"], 1),
    ],
)
def test_ambiguous_stream_raises_before_first_force(lines, newtons_per_unit):
    decoder = ForceDecoder(LineOptions(newtons_per_unit))
    with pytest.raises(ValueError, match="--load-cell-field"):
        assert not any(decoder.decode_line(line) for line in lines * 30)


def test_stability_flag_and_change_of_unit_do_not_interrupt_readings():
    lines = ["ST,GS,+ 500 g", "US,GS,+ 500 g"] * 5 + ["US,GS,+ 2 kg", "ST,GS,+ 1 lb"]
    assert decode_stream(lines)[-3:] == pytest.approx([4.903, 19.613, 4.448], abs=0.001)


@given(
    banner=st.lists(st.sampled_from(STATUS_LINES), unique=True),
    status_lines=st.lists(st.sampled_from(STATUS_LINES), max_size=20),
    reading=st.sampled_from(["4.5", "4.5 N", "HX711: 4.5"]),
)
def test_status_line_is_never_a_force(banner, status_lines, reading):
    lines = [*banner, *[reading] * 10, *status_lines, reading]
    assert set(decode_stream(lines, newtons_per_unit=1)) == {4.5}


def test_permanent_change_of_format_raises():
    with pytest.raises(ValueError, match="Zero"):
        decode_stream(["4.5 N"] * 10 + ["Zero: 0.1 N"] * 30)


@given(value=st.floats(-1e4, 1e4), template=st.sampled_from(["{:.3f}", "{:+.3f}", "raw = {:.6e}", "\t{:12.3f} "]))
def test_explicit_scale_applies_to_any_number_format(value, template):
    reading = parse_reading(template.format(value), LineOptions())
    assert reading.to_newtons(0.5) == pytest.approx(value / 2, abs=0.01)


def test_reader_skips_first_line_and_banner_and_joins_partial_lines(pty, load_cell):
    pty.write(b"5 N\r\nHello\r\n" + b"1.5 N\r\n" * 6 + b"2.")
    assert wait_until(load_cell.read_forces_n) == [1.5]
    pty.write(b"5 N\r\n")
    assert wait_until(load_cell.read_forces_n) == [2.5]


def test_reader_raises_after_many_lines_without_unit(pty, load_cell):
    pty.write(b"7\n" * 30)
    with pytest.raises(LinkError, match=r"'7'.*--newtons-per-unit"):
        wait_until(load_cell.read_forces_n)
