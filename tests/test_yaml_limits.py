import pytest

from speech_da import InputError
from speech_da.config import load_recipe

ALIASES = "a0: &a0 [x, x]\n" + "".join(f"a{n}: &a{n} [*a{n - 1}, *a{n - 1}]\n" for n in range(1, 60))


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("seed: " + "[" * 50_000, "r.yaml:1: nested over the limit of 20 levels"),
        ("".join(f"{' ' * n}a:\n" for n in range(30)), "r.yaml:21: nested over the limit"),
        (ALIASES + "extends: *a59\n", "aliases stand for over 100,000 values"),
    ],
    ids=["brackets", "indents", "aliases"],
)
def test_a_recipe_past_a_limit_is_refused(tmp_path, text, message):
    (tmp_path / "r.yaml").write_text(text)
    with pytest.raises(InputError, match=message):
        load_recipe(tmp_path / "r.yaml")


def test_ordinary_aliases_work(tmp_path):
    (tmp_path / "r.yaml").write_text("trainer:\n  validate_every_steps: &n 7\n  checkpoint_every_steps: *n\n")
    assert load_recipe(tmp_path / "r.yaml").trainer.checkpoint_every_steps == 7


def test_a_chain_of_recipes_has_a_limit(tmp_path):
    (tmp_path / "0.yaml").write_text("seed: 5\n")
    for number in range(1, 22):
        (tmp_path / f"{number}.yaml").write_text(f"extends: {number - 1}.yaml\n")
    assert load_recipe(tmp_path / "20.yaml").seed == 5
    with pytest.raises(InputError, match=r"21.yaml: extends over 20 recipes"):
        load_recipe(tmp_path / "21.yaml")
