"""What train, dev and test have in common, which makes a score look better than it is."""

from collections import defaultdict
from collections.abc import Mapping, Sequence

from speech_da.manifest import Utterance, speaker_key
from speech_da.text import normalise

BySplit = Mapping[str, Sequence[Utterance]]


def shared_speakers(splits: BySplit) -> list[str]:
    """A message for each speaker who is in two splits. Two corpora may use one name, unless in one accent."""
    firsts: dict[str, dict[tuple[str, str | None, str | None], Utterance]] = defaultdict(dict)
    for split, rows in splits.items():
        for u in rows:
            if u.speaker:
                firsts[speaker_key(u.speaker)].setdefault((split, u.accent, u.corpus), u)
    messages = []
    for places in firsts.values():
        clashes = (
            f"{b.origin}: speaker {b.speaker} is in {later} and in {earlier} ({a.origin}). "
            "Keep each speaker in one split."
            for index, ((later, *_), b) in enumerate(places.items())
            for (earlier, *_), a in list(places.items())[:index]
            if later != earlier and (a.accent == b.accent or a.corpus == b.corpus)
        )
        if message := next(clashes, None):
            messages.append(message)
    return messages


def shared_sentences(splits: BySplit) -> list[str]:
    """A message for each of dev and test that repeats sentences of train, in any accent."""
    if not splits.get("dev") and not splits.get("test"):
        return []
    trained = {normalise(text) for text in {u.text for u in splits.get("train", ()) if u.text}} - {""}
    messages = []
    for split in ("dev", "test"):
        rows = splits.get(split, ())
        if seen := [u for u in rows if u.text and normalise(u.text) in trained]:
            messages.append(
                f"{seen[0].origin}: its sentence is also in train, as for {len(seen)} of {len(rows)} {split} clips. "
                "Scores on them say little about new sentences."
            )
    return messages
