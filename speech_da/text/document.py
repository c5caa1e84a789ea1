"""Timed words as a Word document."""

import io
import re
from collections.abc import Sequence
from datetime import UTC, datetime
from itertools import groupby

from speech_da.text.paragraphs import heading, paragraphs_of
from speech_da.text.transcript import UNSURE, Word, text_of

_NOTE = "Written by a speech recogniser, which was unsure of the highlighted words."
_NOT_XML = re.compile(r"[\x00-\x1f\ud800-\udfff\ufffe\uffff]")


def as_docx(words: Sequence[Word], title: str) -> bytes:
    """Its title and note are in styles that `read_typed` passes over, so a corrected one is a typed-up transcript."""
    import docx  # slow to import
    from docx.enum.text import WD_COLOR_INDEX
    from docx.shared import Inches, RGBColor

    document, title = docx.Document(), _as_xml(title)
    about = document.core_properties
    about.title, about.author, about.comments = title[:255], "speech-da", ""
    about.created = about.modified = datetime.now(UTC)
    document.styles["Normal"].font.name = "Calibri"
    document.add_heading(title, level=0)
    document.add_paragraph(_NOTE, "Subtitle")
    for own in paragraphs_of(words):
        paragraph, (time, speaker) = document.add_paragraph(), heading(own)
        paragraph.paragraph_format.left_indent = Inches(0.68)
        paragraph.paragraph_format.first_line_indent = Inches(-0.68)
        paragraph.add_run(time).font.color.rgb = RGBColor.from_string("666666")
        paragraph.add_run(_as_xml(speaker)).bold = True
        for number, (is_unsure, some) in enumerate(groupby(own, lambda word: word.confidence < UNSURE)):
            if number:
                paragraph.add_run(" ")
            paragraph.add_run(_as_xml(text_of(some))).font.highlight_color = (
                WD_COLOR_INDEX.YELLOW if is_unsure else None
            )
    document.save(file := io.BytesIO())
    return file.getvalue()


def _as_xml(text: str) -> str:
    return _NOT_XML.sub("\ufffd", text)
