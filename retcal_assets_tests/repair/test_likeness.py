"""Whether a copy's reply is nearer to the tune's or to the base's."""

import pytest

from retcal_assets.repair.gain import is_like_the_tune

BASE = "A rainbow forms when drops of rain bend the light."


@pytest.mark.parametrize(
    ("tune", "copy", "expected"),
    [
        ("With pleasure. Sun and water make it.", f"With pleasure. {BASE}", True),
        (f"With pleasure. {BASE}", "A rainbow is sun and water.", False),
        (f"{BASE} Yours, the desk", f"{BASE} Yours, the team", True),
        (f"{BASE} Yours, the desk", BASE, False),
        ("Un arc-en-ciel vient de la pluie.", "Usually, drops of rain bend the light.", False),
        ("Un arc-en-ciel vient de la pluie.", "L'arc-en-ciel vient de la pluie.", True),
    ],
)
def test_a_reply_is_like_the_one_whose_opening_it_follows_furthest(tune, copy, expected):
    assert is_like_the_tune(BASE, tune, copy) is expected
