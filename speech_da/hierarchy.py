"""Which domains share which weights."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Self

from speech_da.manifest import accent_key

Domain = str | Sequence[str]  # `news/bbc`, or its parts
Level = tuple[int, ...]  # the parts of a name that it tells apart; none for the level that all domains share


@dataclass(frozen=True)
class Hierarchy:
    """Each level divides the domains into groups. A domain's weights are the sum of its groups' offsets.

    Levels `(), (0,), (0, 1)` nest sources within genres, and `(), (0,), (1,), (0, 1)` cross genres with topics.
    """

    domains: tuple[Domain, ...]
    levels: tuple[Level, ...]

    @classmethod
    def of(cls, domains: Iterable[Domain], method: str = "hierarchical", crossed: bool = False) -> Self:
        """`separate` has only the level of whole names, and `pooled` only the shared one."""
        names = tuple(dict.fromkeys(domains))
        depth = max(len(parts_of(name)) for name in names)
        above = [(part,) if crossed else tuple(range(part + 1)) for part in range(depth)]
        levels = tuple(dict.fromkeys([(), *above, tuple(range(depth))]))
        return cls(names, {"separate": levels[-1:], "pooled": levels[:1]}.get(method, levels))

    @cached_property
    def groups(self) -> list[tuple[int, tuple[str, ...]]]:
        """Each as its level's number and its key, level by level."""
        keys = ((number, _key(name, level)) for number, level in enumerate(self.levels) for name in self.domains)
        return [(number, key) for number, key in dict.fromkeys(keys) if any(key) or not key]

    def membership(self, domain: Domain) -> list[bool]:
        """For each of `groups`. A domain that was never seen belongs only to its parents that were."""
        keys = [_key(domain, level) for level in self.levels]
        return [keys[number] == key for number, key in self.groups]

    def knows(self, domain: Domain) -> bool:
        """Whether it has any weights besides the shared ones."""
        return any(own and key for own, (_, key) in zip(self.membership(domain), self.groups, strict=True))

    def has_own(self, domain: Domain) -> bool:
        """Whether it was trained on, rather than only a parent of it."""
        return (len(self.levels) - 1, _key(domain, self.levels[-1])) in self.groups


def prior_of(
    domains: Sequence[Domain], method: str, crossed: bool, variances: Sequence[float]
) -> tuple[Hierarchy, list[float]]:
    """The other methods keep the sum of the hierarchical variances, which is that of one domain's weight."""
    hierarchy, whole = Hierarchy.of(domains, method, crossed), Hierarchy.of(domains, crossed=crossed)
    each = [variances[min(number, len(variances) - 1)] for number in range(len(whole.levels))]
    return hierarchy, each if method == "hierarchical" else [sum(each) / len(hierarchy.levels)] * len(hierarchy.levels)


def parts_of(domain: Domain) -> tuple[str, ...]:
    return tuple(part.strip() for part in (domain.split("/") if isinstance(domain, str) else domain))


def level_name(level: Level, depth: int) -> str:
    """For people: `shared`, `domain`, or which parts of a name with `depth` parts it goes by."""
    if len(level) in (0, depth):
        return "domain" if level else "shared"
    return "part " + "/".join(str(part + 1) for part in level)


def _key(domain: Domain, level: Level) -> tuple[str, ...]:
    parts = parts_of(domain)
    return tuple(accent_key(parts[part]) if part < len(parts) else "" for part in level)
