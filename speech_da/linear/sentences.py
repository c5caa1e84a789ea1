"""Sentences with entity tags or a dependency tree."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

from conllu import Token, TokenList


class Entity(NamedTuple):
    """Words `start` up to `end`, counted from 0."""

    start: int
    end: int
    kind: str


@dataclass(frozen=True)
class Sentence:
    """`tags` are IOB2. `heads` count from 1, with 0 for the root. What a sentence lacks is empty."""

    words: tuple[str, ...]
    tags: tuple[str, ...] = ()
    upos: tuple[str, ...] = ()
    xpos: tuple[str, ...] = ()
    heads: tuple[int, ...] = ()
    relations: tuple[str, ...] = ()
    comments: tuple[str, ...] = ()  # of its CoNLL-U block, as they came: the library would drop some
    tokens: tuple[Token, ...] = ()  # the same, multiword tokens included

    @property
    def entities(self) -> list[Entity]:
        return entities_in(self.tags)

    def tobytes(self) -> bytes:
        """Equal for equal inputs, whatever their labels."""
        return "\n".join(self.words).encode()

    def answer(self) -> dict[str, Any]:
        """Its words with their tags and entities, or with their tree."""
        if self.heads:
            return {"words": self.words, "heads": self.heads, "relations": self.relations}
        return {"words": self.words, "tags": self.tags, "entities": [entity._asdict() for entity in self.entities]}

    def conll(self) -> str:
        """A word and its tag on each line, or its CoNLL-U block with its heads and relations."""
        if not self.tokens:
            return "".join(f"{word}\t{tag}\n" for word, tag in zip(self.words, self.tags, strict=True))
        arcs = enumerate(zip(self.heads, self.relations, strict=True), start=1)
        parsed = {
            n: {"head": head, "deprel": name, "deps": None} for n, (head, name) in arcs
        }  # deps were another tree's
        tokens = TokenList([Token(token | parsed.get(token["id"], {})) for token in self.tokens])
        return "\n".join([*self.comments, tokens.serialize().removesuffix("\n")])


def entities_in(tags: Sequence[str]) -> list[Entity]:
    """From IOB1, IOB2, BIOES or BILOU tags. An entity may start with `I-`, as in CoNLL's own scorer."""
    entities: list[Entity] = []
    open_kind = None
    for position, tag in enumerate(tags):
        prefix, kind = tag[0], tag[2:]
        if prefix in "IEL" and kind == open_kind:
            entities[-1] = entities[-1]._replace(end=position + 1)
        elif prefix != "O":
            entities.append(Entity(position, position + 1, kind))
        open_kind = kind if prefix in "BI" else None
    return entities


def as_iob2(tags: Sequence[str]) -> tuple[str, ...]:
    plain = ["O"] * len(tags)
    for start, end, kind in entities_in(tags):
        plain[start:end] = [f"B-{kind}", *[f"I-{kind}"] * (end - start - 1)]
    return tuple(plain)


def cycle_in(heads: list[int]) -> list[int]:
    """The nodes of a cycle, or none. `heads[0]` belongs to the root, and is not followed."""
    reached_from = {0: 0}
    for start in range(1, len(heads)):
        node, path = start, []
        while node not in reached_from:
            reached_from[node] = start
            path.append(node)
            node = heads[node]
        if reached_from[node] == start:
            return path[path.index(node) :]
    return []
