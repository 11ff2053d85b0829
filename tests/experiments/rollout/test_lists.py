from hypothesis import given
from hypothesis import strategies as st

from vlashift.experiments.rollout.lists import split_commas


@given(st.lists(st.text("ab_/@:+5", min_size=1), min_size=1), st.sampled_from([",", ", ", ",,"]))
def test_names_come_back_from_between_commas(names, comma):
    assert split_commas(comma.join(names)) == names


def test_a_comma_in_a_path_that_exists_is_kept(tmp_path):
    path = tmp_path / "a,b+c.csv"
    path.touch()
    names = ["none", f"light+paraphrase:{path}@1+noise", str(path), "camera"]
    assert split_commas(",".join(names)) == names


def test_a_shifts_own_list_is_kept():
    names = ["layout+distractor:milk,popcorn,butter@1+light", "distractor:milk,butter", "none", "color:1", "ligth"]
    assert split_commas(",".join(names)) == names
    assert split_commas("distractor:milk,camera@1") == ["distractor:milk", "camera@1"]
