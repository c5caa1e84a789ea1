"""How recipes name the domains of a corpus."""

from collections.abc import Callable, Sequence
from itertools import permutations

from speech_da.config.schema import Recipe

ALL = "all"  # as data.source or data.target, every domain in the corpus


def with_domains(recipe: Recipe, spelled: Callable[[Sequence[str], str], list[str]], one_run: bool) -> Recipe:
    """For `one_run`, `all` leaves out the domains named in the other role: a target's labels must not be trained on."""
    given = {"data.source": recipe.data.source, "data.target": recipe.data.target}
    domains = {key: spelled(names, key) for key, names in given.items()}
    for key, other in permutations(given):
        if one_run and not recipe.pools and means_all(given[key]):
            domains[key] = [name for name in domains[key] if name not in domains[other]] or domains[key]
    return recipe.replace(domains)


def means_all(names: Sequence[str]) -> bool:
    return [name.casefold() for name in names] == [ALL]
