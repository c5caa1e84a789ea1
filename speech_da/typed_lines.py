"""What one line of a typed-up transcript may hold besides speech. Whether it does is for `typed` to judge."""

import re
from collections.abc import Iterator
from typing import NamedTuple

_CLOCK = r"\d{1,3}:(?:\d\d?:\d\d?|\d\d)(?:[.,:-]\d{1,3}(?![:\d]))?"
_SPAN = rf"{_CLOCK}(?: ?(?:-+>|[-\u2013]) ?{_CLOCK})?"
_STAMP = rf"(?:[\[(<#] ?{_SPAN} ?[\])>#]|{_SPAN}(?![.:]?\w))"
_WORD = r"[^\W\d_][\w'\u2019-]{0,24}"
_NAME = rf"(?:(?i:dr|mrs?|ms|prof)\. ?|[A-Z]\. )?{_WORD}(?:,? (?:[A-Z]\.|{_WORD}|#?\d{{1,3}}(?!\d|:\d))){{0,3}}"
_COLON = r"\s*(?!(?<=\d):\d|:[/\\])[:\uff1a][:*\s]*"  # not that of 3:1 or of an address

_OPENING_STAMP = re.compile(rf"({_STAMP})\s*(?:[-\u2013:|]\s+)?")
_LABEL = re.compile(
    rf"(?:>>|[-\u2013])?\s*[*\[]*(?P<name>{_NAME})(?: \([^()\d]{{1,30}}\))?[*\]]*"
    rf"(?:(?P<gap>\s*[-\u2013|]?\s*)(?P<stamp>{_STAMP})\**)?"
    rf"(?:(?P<colon>{_COLON})|(?P<end>$)|\s*[;\"]\s+|\s+[-\u2013\u2014]\s+|\t\s*"
    r"|(?<=^[A-Z])\.\s+|(?<=^[B-HJ-NP-Z]) (?=[A-Z]))"
)
_LABEL_WITHIN = re.compile(rf"(?<![\w'-])(?=(({_NAME})(?: ?{_STAMP})?{_COLON}))")
_STAMP_WITHIN = re.compile(rf"\s?(?:[\[<#]{_SPAN}[\]>#]|\((?=00?:|\d+:\d+:){_SPAN}\)|(?<!\S)00:\d\d:\d\d(?!\S))")
_NO_TIME_OF_DAY = re.compile(r"[\[(<#]|00?:|\d+:\d+:")
_SENTENCE_END = re.compile(r"[.?!\u2026\u3002\uff01\uff1f\]][\"'\u201d\u2019)]*\s*$")
_ROLE = re.compile(
    r"""(?:[a-z]|(?:unknown[ ]|unidentified[ ]|male[ ]|female[ ])?(?:speaker|spk|channel|interviewe[er]|respondent
    |participant|moderator|facilitator|researcher|doctor|dr|physician|clinician|nurse|therapist|patient|pt|client|agent
    |caller|customer|operator|host|guest|narrator|teacher|student
    |interviewerin|sprecher(?:in)?|befragter?|arzt|ärztin|patientin))(?:[ _]?\#?\d{1,3}|(?<=\w\w)[ _][a-z])?""",
    re.IGNORECASE | re.VERBOSE,
)
_TITLED = re.compile(r"(?:dr|mrs?|ms|prof)[. ]", re.IGNORECASE)
_PARTICLES = frozenset(["al", "bin", "da", "de", "del", "der", "di", "van", "von"])
_NO_NAMES = frozenset(  # words that introduce something, and are read out with it
    """a about actually also and answer assessment at attention breaking but caution chapter conclusion correction
    date dear diagnosis example fact finally first for he hello her here hi hint his history i important impression in
    it listen look my nb next no note notes now oh ok okay one option our part plan please problem ps question quote re
    reason remember reminder result right rule second section she so step subject summary thank thanks that their there
    they third this time tip two update warning we well what yeah yes you your""".split()  # noqa: SIM905
)
FIELD = re.compile(
    r"""[*\s]*(?:(?:interview|meeting|recording|audio|start|end)[ ])?(?:date|time|duration|length|location|place|file
    |file[ ]?name|title|topic|subject|project|participants|attendees|present|speakers|transcriber
    |transcribed[ ]\w+)\**:""",
    re.IGNORECASE | re.VERBOSE,
)
FURNITURE = re.compile(
    r"""\#{1,6}[ ].*|[-=_*~ ]{3,}|webvtt|page[ ]\d+(?:[ ]of[ ]\d+)?|transcribed[ ]by[ ].{1,40}
    |\W*(?:end|start|beginning)[ ]of[ ](?:the[ ])?(?:transcript|recording|interview|audio|file|tape)\W*
    |transcript(?:ion)?(?:[ ]of[ ].{1,80}|:)?|.{1,40}[ ](?:started|stopped)[ ]transcription
    |this[ ](?:editable[ ])?transcript[ ]was[ ](?:exported|computer[ ]generated).*""",
    re.IGNORECASE | re.VERBOSE,
)


class Label(NamedTuple):
    """What may be a speaker's name. One that `is_doubtful` lacks its colon or its capitals."""

    name: str
    speech: str
    is_sure: bool = False
    is_doubtful: bool = False
    is_alone: bool = False  # the line holds nothing else, not even a colon or a time

    @property
    def key(self) -> str:
        return self.name.casefold()


def is_role(name: str) -> bool:
    """Such as "D" or "Speaker 1", which is someone else in the next recording."""
    return bool(_ROLE.fullmatch(name))


def may_be_speaker(text: str) -> bool:
    return bool((found := _LABEL.match(f"{text}:")) and found.end() > len(text) and _is_name(found["name"]))


def is_stamp(text: str) -> bool:
    return bool(re.fullmatch(_STAMP, text))


def ends_sentence(text: str, end: int | None = None) -> bool:
    end = len(text) if end is None else end
    return bool(_SENTENCE_END.search(text, max(0, end - 8), end))


def has_stamp(line: str) -> bool:
    """A bare time that no clock on a wall shows. Where a transcript has one, its other times are stamps too."""
    label = _LABEL.match(line)
    stamp = opening[1] if (opening := _OPENING_STAMP.match(line)) else label and label["stamp"]
    return bool(stamp and stamp[0].isdecimal() and _NO_TIME_OF_DAY.match(stamp))


def read_line(line: str, is_timed: bool) -> tuple[str, Label | None]:
    """The line without an opening time stamp, and the label that it may have."""
    stamp = _OPENING_STAMP.match(line)
    rest = line[stamp.end() :] if stamp else line
    label = _label(rest, is_timed, after_stamp=bool(stamp and (is_timed or _NO_TIME_OF_DAY.match(line))))
    is_stamped = stamp and (is_timed or not line[0].isdecimal() or re.match(r"00?:\d+:", line))
    return rest if is_stamped else line, label


def labels_within(speech: str) -> Iterator[tuple[int, int, Label]]:
    """Each with its start, its end and one letter of its speech. "Fine Anna: hello" gives "Fine Anna", then "Anna"."""
    for found in _LABEL_WITHIN.finditer(speech) if ":" in speech or "\uff1a" in speech else ():
        if _has_capitals(found[2]) and _is_name(found[2]):
            yield *found.span(1), Label(found[2], speech[found.end(1) : found.end(1) + 1], is_role(found[2]))


def without_stamps(speech: str) -> str:
    return _STAMP_WITHIN.sub("", speech).strip() if ":" in speech else speech.strip()


def _label(line: str, is_timed: bool, after_stamp: bool) -> Label | None:
    if not (found := _LABEL.match(line)) or not _is_name(name := found["name"]):
        return None
    speech, stamp = line[found.end() :], found["stamp"]
    if stamp and not (is_timed or _NO_TIME_OF_DAY.match(stamp) or found["gap"] not in ("", " ") or is_role(name)):
        return None  # "Tomorrow 10:30" or "John 3:16"
    if (later := _OPENING_STAMP.match(speech)) and (is_timed or _NO_TIME_OF_DAY.match(speech)):
        speech, stamp = speech[later.end() :], later[1]
    is_plain = bool(found["colon"] or stamp) and (_has_capitals(name) or is_role(name))
    is_sure = is_plain and bool(stamp or after_stamp or is_role(name) or _TITLED.match(name))
    return Label(name, speech, is_sure, not is_plain, is_alone=found["end"] is not None and not stamp)


def _is_name(name: str) -> bool:
    """Several words without their capitals are speech, as in "the answer is: no"."""
    is_phrase = " " in name and not _has_capitals(name)
    return is_role(name) or not (is_phrase or re.split("[ ,']", name.lower())[0] in _NO_NAMES)


def _has_capitals(name: str) -> bool:
    return not any(word[0].islower() and word not in _PARTICLES for word in name.split())
