"""What the tasks give, as it comes and when it is whole."""

import json
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

from . import _media, _native

LogitsHook: TypeAlias = Callable[[list[int], NDArray[np.float32]], NDArray[Any] | None]


@dataclass(frozen=True)
class Class:
    """One of a classifier's answers."""

    index: int
    label: str
    probability: float


@dataclass(frozen=True)
class Reply:
    """What was generated, and how fast."""

    text: str
    stop: str
    """Why it ended: "finished", "max_tokens", "context_full" or "stop_string"."""
    prompt_tokens: int
    """The tokens of the prompt that were computed, not found in the cache."""
    new_tokens: int
    loops_cut: int
    """How many strings or lists of a JSON Schema's text were ended because they only repeated themselves."""
    prompt_seconds: float
    decode_seconds: float
    model_seconds: float


@dataclass(frozen=True)
class Segment:
    """A stretch of speech, in seconds from the start of the recording."""

    start: float
    end: float
    text: str


@dataclass(frozen=True)
class Transcript:
    """All that was said."""

    text: str
    """As Whisper writes it: in most languages it starts with a space."""
    language: str | None
    duration: float
    segments: list[Segment]
    seconds: float
    model_seconds: float
    _subtitles: dict[str, str] = field(repr=False, compare=False)

    def srt(self) -> str:
        return self._subtitles["srt"]

    def vtt(self) -> str:
        return self._subtitles["vtt"]


class _Stream(ABC):
    def __init__(self, job: _native.Job) -> None:
        self._job = job

    @property
    def progress(self) -> float | None:
        """The share of the work that is done, if the whole is known. For a generation, that of the prompt."""
        return self._job.progress()

    def _next(self) -> Any:
        while True:
            kind, value = self._job.next()
            if kind == "piece":
                return value
            if kind == "done":
                raise StopIteration
            self._answer(value)

    @abstractmethod
    def _answer(self, request: Any) -> None:
        """Gives the job what it has paused for."""


class Generation(_Stream):
    """The pieces of a text, as they are generated. No work is done but while one is asked for."""

    def __init__(self, job: _native.Job, hook: LogitsHook | None) -> None:
        super().__init__(job)
        self._hook = hook
        if hook:
            job.pause_at_logits()

    def __iter__(self) -> "Generation":
        return self

    def __next__(self) -> str:
        return self._next()

    def _answer(self, request: Any) -> None:
        tokens, logits = request
        changed = self._hook(tokens, logits) if self._hook else None
        self._job.set_logits(logits if changed is None else np.ascontiguousarray(changed, np.float32).ravel())

    def reply(self) -> Reply:
        """Generates the rest, and gives all of it."""
        for _ in self:
            pass
        return Reply(**json.loads(self._job.format("json")))

    def text(self) -> str:
        """The same, and only its text."""
        return self.reply().text


class Transcription(_Stream):
    """The segments of a recording, as they are heard. No work is done but while one is asked for."""

    def __init__(self, job: _native.Job, chunks: Iterable[Any], channels: int) -> None:
        super().__init__(job)
        self._chunks = (_media.samples(chunk, channels) for chunk in chunks)

    def __iter__(self) -> "Transcription":
        return self

    def __next__(self) -> Segment:
        return Segment(*self._next())

    def _answer(self, request: Any) -> None:
        self._job.feed(next(self._chunks, None))

    def transcript(self) -> Transcript:
        """Transcribes the rest, and gives all of it."""
        for _ in self:
            pass
        fields = json.loads(self._job.format("json"))
        fields["segments"] = [Segment(**segment) for segment in fields["segments"]]
        return Transcript(**fields, _subtitles={name: self._job.format(name) for name in ("srt", "vtt")})


def pieces(job: _native.Job) -> list[Any]:
    """All that a job gives which needs no answers."""
    values = []
    while (step := job.next())[0] == "piece":
        values.append(step[1])
    return values
