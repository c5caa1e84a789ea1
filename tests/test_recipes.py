import pytest

from speech_da import InputError
from speech_da.config import bundled_recipes, load_recipe
from speech_da.config.loading import recipe_yaml


@pytest.mark.parametrize("name", bundled_recipes())
def test_a_printed_recipe_loads_as_itself(tmp_path, name):
    (tmp_path / "r.yaml").write_text(recipe_yaml(load_recipe(name)))
    assert load_recipe(tmp_path / "r.yaml") == load_recipe(name)


def test_methods_differ_in_their_objectives_alone():
    baseline, dann, dauto = (load_recipe(f"accent/{name}").flat() for name in ("no-adapt", "dann", "dauto"))
    assert all(key.startswith(("description", "objectives.")) for key in dauto if dauto[key] != baseline[key])
    assert all(key.startswith(("description", "objectives.recon")) for key in dauto if dauto[key] != dann[key])


def test_paper_recipe_has_the_papers_sizes():
    model = load_recipe("accent/paper").model
    assert (model.conv_channels, model.hidden_size, model.layers, model.stride) == (1024, 1024, 3, 2)


@pytest.mark.parametrize(
    ("override", "key", "expected"),
    [
        ("data.target=IN", "data.target", ["IN"]),
        ("data.target=CN, IN", "data.target", ["CN", "IN"]),
        ("data.target=[CN,IN]", "data.target", ["CN", "IN"]),
        ("data.target=NO", "data.target", ["NO"]),
        ("augment.speeds=0.9,1", "augment.speeds", [0.9, 1.0]),
        ("optimizer.learning_rate=1e-3", "optimizer.learning_rate", 0.001),
        ("trainer.precision=32", "trainer.precision", "32"),
        ("selection.rule = Target-Dev", "selection.rule", "target-dev"),
        ("objectives.adversarial.ramp=False", "objectives.adversarial.ramp", False),
    ],
)
def test_overrides_as_people_type_them(override, key, expected):
    assert load_recipe("accent/dauto", [override]).flat()[key] == expected


@pytest.mark.parametrize(
    ("override", "message"),
    [
        ("trainer.max_step=3", r"unknown key trainer.max_step. Did you mean trainer.max_steps\?"),
        ("learning_rate=3", "Did you mean optimizer.learning_rate"),
        ("trainer.max_steps=yes", "trainer.max_steps is 'yes'"),
        ("trainer.max_steps=true", "trainer.max_steps is True"),
        ("trainer.max_steps=0", "trainer.max_steps is 0"),
        ("optimizer.learning_rate=.nan", "optimizer.learning_rate is nan"),
        ("objectives.reconstruction.kernel=gauss", "'gaussian' or 'laplacian'"),
        ("data.target=us", "share an accent"),
        ("data=3", "data is a section"),
        ("seed", "KEY=VALUE"),
    ],
)
def test_bad_override_is_refused_by_name(override, message):
    with pytest.raises(InputError, match=message):
        load_recipe("accent/dauto", [override])


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("seed: 1\nseed: 2\n", r"r.yaml:2: .*duplicate key"),
        ("objectives:\n  adversarial:\n", "r.yaml:2: objectives.adversarial is a section"),
        ("seed: 1\nmodel:\n  hiden_size: 3\n", "r.yaml:3: .*Did you mean model.hidden_size"),
        ("model:\n  dropout: 2\n", "r.yaml:2: model.dropout is 2"),
        ("model:\n\tdropout: 0\n", "r.yaml:2: not valid YAML"),
        ("extends: r.yaml\n", "extends itself"),
        ("extends: accent/duato\n", "Did you mean accent/dauto"),
        ("data:\n  source: &a [*a]\n", "data.source"),
        ("", "not a recipe"),
        ("#" * 100_001, "over the limit"),
    ],
    ids=lambda value: value[:20],
)
def test_bad_file_is_refused_by_line(tmp_path, text, message):
    (tmp_path / "r.yaml").write_text(text)
    with pytest.raises(InputError, match=message):
        load_recipe(tmp_path / "r.yaml")


def test_extends_keeps_what_it_does_not_change(tmp_path):
    (tmp_path / "base.yaml").write_text("extends: accent/dauto\nmodel: {hidden_size: 7, dropout: 0.3}\n")
    (tmp_path / "r.yaml").write_bytes(b"\xef\xbb\xbfextends: base.yaml\r\nmodel.dropout: 0\r\n")
    recipe = load_recipe(tmp_path / "r.yaml")
    assert (recipe.model.hidden_size, recipe.model.dropout) == (7, 0)
    assert recipe.objectives == load_recipe("accent/dauto").objectives
