import subprocess
import sys
from contextlib import suppress

import gymnasium as gym
import pytest
from hypothesis import assume, given
from hypothesis import strategies as st
from uv import find_uv_bin

from tests.support import LANGUAGE, PHYSICAL, ROOT, VISUAL, run_python
from vlashift import UsageError, registry, wrappers
from vlashift.registry import parse_condition

PIECES = st.sampled_from([*VISUAL, *LANGUAGE, *PHYSICAL, "none", "+", "@", ":", "0.5", "1", "nan", " ", "warm"])


def test_letter_case_and_spaces_do_not_matter():
    assert str(parse_condition(" Camera @ .50 + BACKGROUND:Texture")) == "camera@0.5+background:texture"
    assert str(parse_condition([])) == str(parse_condition("None")) == "none"


@pytest.mark.parametrize(
    ("one", "other"),
    [
        ("light", "light@0.5"),
        ("light+camera", "camera@0.50+LIGHT"),
        ("background", "background:warm@0.5+none"),
        ("paraphrase:words.csv", "paraphrase:./words.csv"),
    ],
)
def test_two_spellings_are_one_condition(one, other):
    assert len({parse_condition(one), parse_condition(other)}) == 1
    assert str(parse_condition(one)) == one


def test_a_paraphrase_file_is_found_whatever_signs_its_path_has(tmp_path):
    path = tmp_path / "run@2" / "a+b.csv"
    path.parent.mkdir()
    path.write_text("original,paraphrase\nlift the cube,raise the cube\n")
    env = gym.make("vlashift/Robosuite-v0", shifts=f"light@1+paraphrase:{path}+camera", cameras=[])
    assert env.reset(seed=0)[0]["instruction"] == "raise the cube"


def test_conditions_that_differ_are_not_equal():
    texts = ["none", "light", "light@1", "light+camera", "background", "background:cool", "background:texture"]
    assert len(set(map(parse_condition, texts))) == len(texts)


@given(
    st.lists(st.sampled_from(["a", "@", "+", "/", " b", "light", "0.5", ".csv/", "C:"]), min_size=1).map("".join),
    st.sampled_from(["", "camera@1+", "none+"]),
    st.sampled_from(["", "+light", "+ light@1+noise:fog"]),
)
def test_a_path_may_hold_any_sign(stem, before, after):
    path = f"x{stem}y.csv"
    assume("+light+" not in path and "+light@" not in path)
    condition = parse_condition(f"{before}paraphrase:{path}{after}")
    assert condition.files == [path]
    assert (
        condition == parse_condition([f"paraphrase:{path}", f"{before}none{after}"]) == parse_condition(str(condition))
    )


@given(st.lists(PIECES, max_size=5).map("".join) | st.text())
def test_any_text_is_refused_or_round_trips(text):
    specs = None
    with suppress(UsageError):
        specs = parse_condition(text)
    assert specs is None or parse_condition(str(specs)) == specs


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("background:red", "warm, cool, green, texture"),
        ("camera@2", "from 0 to 1"),
        ("camera@0,5", "such as 0.5"),
        ("blind@0.5", "takes no severity"),
        ("light:dim", "has no variants"),
        ("light+light@1", "twice"),
        ("color+false-premise:attribute", "cannot be combined"),
    ],
)
def test_a_bad_condition_names_the_cause(text, cause):
    with pytest.raises(UsageError, match=cause):
        parse_condition(text)


@pytest.mark.integration
def test_the_example_plug_in_installs_and_adds_its_shift(tmp_path):
    install = [find_uv_bin(), "pip", "install", "-q", "--python", sys.executable, "--target", tmp_path / "packages"]
    subprocess.run([*install, ROOT / "examples/plugin"], check=True)
    call = "vlashift.evaluate('vlashift_smudge:Wary', 'robosuite/Lift', ['none', 'smudge'], 1, renderer='fast')"
    code = f"import vlashift; print(*(it['outcome'] for it in {call}.records))"
    assert run_python(code, PYTHONPATH=str(tmp_path / "packages")).stdout == "failure refused\n"


class Dim(wrappers.BlankImages):
    name = "dim"


class Glare(wrappers.Relight):
    name = "glare"
    traits = wrappers.ShiftTraits(order=5, clashes={"light": "both change the exposure"})


def test_a_shift_declares_its_own_order_and_clashes_and_inherits_none(monkeypatch, base, request):
    monkeypatch.setattr(wrappers, "__all__", [*wrappers.__all__, "Dim", "Glare"])
    for shift in (Dim, Glare):
        monkeypatch.setattr(wrappers, shift.__name__, shift, raising=False)
    registry.shift_types.cache_clear()
    request.addfinalizer(registry.shift_types.cache_clear)

    env = registry.apply_shifts(base, "dim+noise+glare")
    assert [type(env), type(env.env), type(env.env.env)] == [Dim, wrappers.AddNoise, Glare]
    assert parse_condition("dim").shifts[0].traits.control_for is None
    with pytest.raises(UsageError, match="glare and light cannot be combined: both change the exposure"):
        parse_condition("light+glare")
