"""One thread runs the model for many callers, and takes together the clips that are waiting."""

import copy
import heapq
import threading
import time
from collections.abc import Sequence
from concurrent.futures import Future
from dataclasses import dataclass, field
from functools import partial
from itertools import accumulate

from torch import Tensor

from speech_da.devices import batch_scale
from speech_da.inference.recognizer import Recognizer
from speech_da.inference.transcriber import Clip
from speech_da.threads import worker_count

_CPU_BATCH_SECONDS = 30  # a processor gains little from more, and others must wait for it


class AbandonedError(Exception):
    """Nobody wants the result any more."""


@dataclass(order=True)
class _Job:
    due: float
    clip: Clip = field(compare=False)
    abandoned: threading.Event = field(compare=False)
    output: Future[Tensor] = field(compare=False, default_factory=Future)


class Batcher:
    """A clip is due once its caller's audio could have been played, so a long recording holds up no short request.

    No clip waits for company: a batch is what arrived during the one before.
    """

    def __init__(self, recognizer: Recognizer) -> None:
        self._recognizer = recognizer
        self._batch_seconds = _CPU_BATCH_SECONDS * batch_scale(recognizer.device)
        self._at_once = worker_count() if recognizer.eight_bit else 1
        self._waiting: list[_Job] = []
        self._changed, self._is_closed = threading.Condition(), False
        self._thread = threading.Thread(target=self._work, name="model", daemon=True)
        self._thread.start()

    def recognizer(self, abandoned: threading.Event) -> Recognizer:
        """The same weights, with decoding settings of its own. Once `abandoned` is set, it raises `AbandonedError`."""
        own = copy.copy(self._recognizer)
        own._outputs = partial(self._outputs, abandoned)  # type: ignore[method-assign]
        return own

    def close(self) -> None:
        """Waits for the clips in hand."""
        with self._changed:
            self._is_closed = True
            self._changed.notify()
        self._thread.join()

    def _outputs(self, abandoned: threading.Event, clips: Sequence[Clip]) -> list[Tensor]:
        now, ends = time.monotonic(), accumulate(clip.seconds for clip in clips)
        jobs = [_Job(now + end, clip, abandoned) for clip, end in zip(clips, ends, strict=True)]
        with self._changed:
            if self._is_closed:
                raise AbandonedError
            for job in jobs:
                heapq.heappush(self._waiting, job)
            self._changed.notify()
        return [job.output.result() for job in jobs]

    def _work(self) -> None:
        while self._run_next():
            pass

    def _run_next(self) -> bool:
        jobs, seconds = list[_Job](), 0.0
        with self._changed:
            self._changed.wait_for(lambda: self._waiting or self._is_closed)
            if not self._waiting:
                return False
            while self._waiting and (not jobs or seconds + self._waiting[0].clip.seconds <= self._batch_seconds):
                if (job := heapq.heappop(self._waiting)).abandoned.is_set():
                    job.output.set_exception(AbandonedError())
                else:
                    jobs.append(job)
                    seconds += job.clip.seconds
            while len(jobs) > self._at_once and len(jobs) % self._at_once:  # an odd clip would leave cores idle
                heapq.heappush(self._waiting, jobs.pop())
        if not self._run(jobs):  # perhaps from want of memory, or through one clip
            for job in jobs:
                self._run([job])
        return True

    def _run(self, jobs: Sequence[_Job]) -> bool:
        """Whether all have their answer. That of a single job may be an error."""
        try:
            outputs = self._recognizer._outputs([job.clip for job in jobs])
        except Exception as error:
            if len(jobs) == 1:
                jobs[0].output.set_exception(error)
            return len(jobs) == 1
        for job, output in zip(jobs, outputs, strict=True):
            job.output.set_result(output)
        return True
