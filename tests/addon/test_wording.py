"""The panel's rewording of the backend's advice."""

from pathlib import Path

from nerfsmith.addon import wording


def test_every_reworded_phrase_is_one_that_the_product_says():
    own = Path(wording.__file__)
    paths = (path for part in ("addon", "backend", "datasets") for path in (own.parents[1] / part).rglob("*.py"))
    source = "".join(path.read_text("utf-8") for path in paths if path != own)
    assert [phrase for phrase in (*wording.PHRASES, wording.UNSAVED) if phrase not in source] == []


def test_advice_is_reworded_and_names_are_not():
    said = "my --steps/run has learnt nothing. Allow more --seconds or --steps."
    assert wording.for_the_panel(said) == "my --steps/run has learnt nothing. Choose a greater Length."
