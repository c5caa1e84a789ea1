"""Transcribing, from audio files to text, beside transformers and the runtimes that take an 8-bit export.

    speech-da export MODEL --format sherpa-onnx --int8 --out EXPORT
    OMP_NUM_THREADS=1 python benchmarks/transcribing.py MODEL MANIFEST [--exported EXPORT] [--seconds 300]

Clips go in batches of 30 s, sorted by length. Of a manifest of long recordings, the first is taken: transformers hears
it in pieces of 30 s, and sherpa-onnx in the stretches that its speech detector finds. WER is under `clean`.
"""

import argparse
import random
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from functools import partial
from importlib.metadata import distribution
from itertools import chain
from pathlib import Path

import numpy as np
import torch
import transformers
from turns import DEVICE, THREADS, in_turns

from speech_da.audio.clips import SAMPLE_RATE, read_clip
from speech_da.data.plan import batches_by_duration
from speech_da.inference import Recognizer
from speech_da.inference.transcriber import CLIP_SECONDS
from speech_da.manifest import Utterance, read_manifest, seconds, take
from speech_da.precision import has_fast_bfloat16
from speech_da.terminal import format_table
from speech_da.text.scoring import error_rates, score_transcript

BATCH_SECONDS = 30
Hear = Callable[[Sequence[np.ndarray]], list[str]]
Cut = Callable[[np.ndarray], Iterator[np.ndarray]]


def by_transformers(name: str, dtype: torch.dtype) -> Hear:
    model = transformers.AutoModelForCTC.from_pretrained(name, dtype=dtype).to(DEVICE).eval()
    processor = transformers.AutoProcessor.from_pretrained(name)

    @torch.inference_mode()
    def hear(clips: Sequence[np.ndarray]) -> list[str]:
        inputs = processor(list(clips), sampling_rate=SAMPLE_RATE, padding=True, return_tensors="pt").to(DEVICE, dtype)
        if hasattr(model, "ctc_head"):
            return processor.batch_decode(model.generate(**inputs), skip_special_tokens=True)
        return processor.batch_decode(model(**inputs).logits.argmax(dim=2))

    return hear


def by_runtimes(folder: Path) -> dict[str, Hear]:
    """One clip at a time, which spares them the padding."""
    import onnx_asr
    import onnxruntime
    import sherpa_onnx

    is_nemo, kinds = (folder / "vocab.txt").exists(), sherpa_onnx.OfflineRecognizer
    opening = kinds.from_nemo_ctc if is_nemo else kinds.from_omnilingual_asr_ctc
    sherpa = opening(str(folder / "model.onnx"), str(folder / "tokens.txt"), num_threads=THREADS)

    def by_sherpa(clip: np.ndarray) -> str:
        (stream := sherpa.create_stream()).accept_waveform(SAMPLE_RATE, clip)
        sherpa.decode_stream(stream)
        return stream.result.text

    sides: dict[str, Hear] = {"sherpa-onnx": lambda clips: list(map(by_sherpa, clips))}
    if is_nemo:
        (options := onnxruntime.SessionOptions()).intra_op_num_threads = THREADS
        model = onnx_asr.load_model("nemo-conformer-ctc", folder, sess_options=options)
        sides["onnx-asr"] = lambda clips: list(map(model.recognize, clips))
    return sides


def evenly(samples: np.ndarray) -> Iterator[np.ndarray]:
    return iter(np.array_split(samples, -(-len(samples) // (BATCH_SECONDS * SAMPLE_RATE))))


def by_sherpas_detector(samples: np.ndarray) -> Iterator[np.ndarray]:
    import sherpa_onnx

    settings = sherpa_onnx.VadModelConfig()
    settings.silero_vad.model = str(distribution("silero-vad").locate_file("silero_vad/data/silero_vad.onnx"))
    detector = sherpa_onnx.VoiceActivityDetector(settings, buffer_size_in_seconds=100)
    for first in [*range(0, len(samples), 512), None]:
        detector.flush() if first is None else detector.accept_waveform(samples[first : first + 512])
        while not detector.empty():
            yield np.array(detector.front.samples, np.float32)
            detector.pop()


def transcripts(hear: Hear, cut: Cut, rows: Sequence[Utterance]) -> list[str]:
    if rows[0].duration <= CLIP_SECONDS:
        return hear(list(map(read_clip, rows)))
    return [" ".join(hear([piece])[0] for piece in cut(read_clip(row))) for row in rows]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("model")
    parser.add_argument("manifest", type=Path)
    parser.add_argument("--seconds", type=float, default=300, help="of clips")
    parser.add_argument("--exported", type=Path)
    arguments = parser.parse_args()
    transformers.logging.set_verbosity_error()
    name, rows = arguments.model, read_manifest(arguments.manifest)
    rows = (
        rows[:1]
        if rows[0].duration > CLIP_SECONDS
        else take(random.Random(0).sample(rows, len(rows)), arguments.seconds)
    )

    dtypes = {"float32": torch.float32} | ({"bfloat16": torch.bfloat16} if has_fast_bfloat16(DEVICE) else {})
    sides = {f"transformers, {n}": partial(transcripts, by_transformers(name, t), evenly) for n, t in dtypes.items()}
    for side, hear in by_runtimes(arguments.exported).items() if arguments.exported else ():
        sides[side] = partial(transcripts, hear, by_sherpas_detector)
    sides["speech-da"] = Recognizer.load(name, DEVICE).transcripts
    batches = batches_by_duration([row.duration for row in rows], BATCH_SECONDS)
    turns = [[rows[draw.row] for draw in batch] for batch in batches]
    figures, outputs = in_turns(sides, turns, [replace(rows[0], duration=min(rows[0].duration, 5), whole_file=False)])

    table = []
    for side, own in figures.items():
        heard = zip(chain(*turns), chain(*outputs[side]), strict=True)
        wer = error_rates([score_transcript(row.text, text, 0) for row, text in heard])["wer"]
        table.append([side, f"{own['speedup']:.2f}", f"{seconds(rows) / own['seconds']:.1f}", f"{100 * wer:.1f}"])
    print(f"{seconds(rows) / 60:.1f} minutes, {DEVICE}, {THREADS} threads")
    print(format_table(["", "Speedup", "Times real time", "WER"], table))


if __name__ == "__main__":
    main()
