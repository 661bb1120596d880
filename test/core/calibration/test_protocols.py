"""The contacts of the calibration protocols."""

from collections import Counter

import pytest

from taxel_core.calibration.protocols import ProtocolName, build_paper_protocol, build_protocol
from taxel_core.contacts import ContactFamily
from taxel_core.errors import InvalidArgumentError
from taxel_core.layout import FLEXITAC_16, TSF85
from taxel_core.sensors import Grid


def test_paper_protocol_has_published_number_of_contacts_per_family():
    families = Counter(planned.contact.get_family(TSF85) for planned in build_paper_protocol())
    assert families == {ContactFamily.POKE: 280, ContactFamily.BAR: 45, ContactFamily.WHOLE_PAD: 20}


def test_paper_protocol_has_five_pokes_on_every_taxel():
    pokes = [planned.contact for planned in build_paper_protocol()[:280]]
    pokes_per_taxel = Counter((poke.pad, (poke.u_mm + 12.5) // 6.25, (poke.v_mm + 20) // (40 / 7)) for poke in pokes)
    assert len(pokes_per_taxel) == 56
    assert set(pokes_per_taxel.values()) == {5}


def test_paper_protocol_is_rejected_for_flexitac():
    with pytest.raises(InvalidArgumentError, match="TSF-85"):
        build_protocol(ProtocolName.PAPER, Grid(FLEXITAC_16, pad_count=1))
