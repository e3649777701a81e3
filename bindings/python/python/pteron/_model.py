"""Whole tasks: generate, transcribe, embed and classify."""

import json
import os
from collections.abc import Iterable, Mapping, Sequence
from typing import Any, Literal, overload

import numpy as np
from numpy.typing import NDArray

from . import _media, _native, _options
from ._backend import Backend
from ._errors import InvalidInputError
from ._media import AudioLike, PictureLike
from ._options import BackendOptions, Kernels, Limits, Placement, Precision
from ._streams import Class, Generation, LogitsHook, Transcript, Transcription, pieces


def _json(value: object) -> str:
    def plain(other: Any) -> object:
        if isinstance(other, np.generic):
            return other.item()
        raise TypeError(f"expected what JSON can hold, such as a dict, not {type(other).__name__}")

    try:
        return json.dumps(value, default=plain, allow_nan=False)
    except ValueError as error:
        raise InvalidInputError(f"a setting or a message cannot be used: {error}") from None


def _several(given: Any) -> list[Any]:
    return [] if given is None else given if isinstance(given, list) else [given]


class Model:
    """A program with Hugging Face's files for it. Its signatures tell which of the four tasks it does.

    Threads that share one take turns, and its work releases the GIL.
    """

    def __init__(
        self,
        folder: str | os.PathLike[str] | Mapping[str, bytes],
        *,
        device: str = "cpu",
        placement: Placement = "auto",
        threads: int | None = None,
        optimize: bool = True,
        precision: Precision = "file",
        seed: int = 0,
        limits: Limits | None = None,
        weight_cache: str | os.PathLike[str] | None = None,
        backends: Mapping[str, Backend] | None = None,
        backend_options: BackendOptions | None = None,
        kernels: Kernels | None = None,
        plugins: Iterable[str | os.PathLike[str]] = (),
    ) -> None:
        """Opens a folder, a `.pte` file in one, or files' contents by their names.

        The options are those of `Program.method`.
        """
        options = _options.to_native(
            (),
            threads,
            optimize,
            precision,
            seed,
            limits,
            weight_cache,
            backends,
            backend_options,
            kernels,
            plugins,
            device,
            placement,
        )
        if isinstance(folder, Mapping):
            self._native = _native.Model(
                [(name, bytes(memoryview(it))) for name, it in folder.items()], options
            )
        else:
            self._native = _native.Model(str(_media.origin(os.fsdecode(folder))), options)
        self.task = self._native.task
        """The name of the method that it has: "generate", "transcribe", "embed" or "classify"."""

    def generate(
        self,
        prompt: str | Sequence[Mapping[str, Any]],
        *,
        images: PictureLike | list[PictureLike] | None = None,
        audio: AudioLike | list[AudioLike] | None = None,
        rate: int | None = None,
        on_logits: LogitsHook | None = None,
        **settings: Any,
    ) -> Generation:
        """Continues a text, or writes the assistant's next turn after messages. It yields strings.

        Args:
            images: One picture or a list, for a multimodal model.
            audio: Likewise recordings. Arrays of samples need `rate`.
            on_logits: Gets the tokens so far and the next one's logits, which it may change or replace.
            settings: `max_tokens`, `temperature`, `top_k`, `top_p`, `min_p`, `repetition_penalty`, `seed`,
                `stop`, `json_schema`, `regex`, `grammar`, `chat`, `system`, `tools`, `variables` and
                `add_special_tokens`.
        """
        job = self._native.generate(
            prompt if isinstance(prompt, str) else _json(prompt),
            not isinstance(prompt, str),
            [_media.picture(picture) for picture in _several(images)],
            [_media.audio(recording, rate, None) for recording in _several(audio)],
            _json(settings),
        )
        return Generation(job, on_logits)

    @overload
    def transcribe(self, audio: AudioLike, *, stream: Literal[True], **settings: Any) -> Transcription: ...

    @overload
    def transcribe(
        self, audio: AudioLike, *, stream: Literal[False] = False, **settings: Any
    ) -> Transcript: ...

    def transcribe(
        self,
        audio: Any,
        *,
        stream: bool = False,
        rate: int | None = None,
        channels: int | None = None,
        **settings: Any,
    ) -> Transcript | Transcription:
        """Writes down what is said.

        Args:
            audio: A path, a file or its bytes; an array of samples; or an iterable of arrays as they arrive.
            stream: Whether to give an iterator of segments at once, and not the transcript at the end.
            rate: That of samples, in Hz.
            channels: How many they interleave. An array [frames, channels] says so itself.
            settings: `language`, `translate` and `timestamps`.
        """
        job = self._native.transcribe(_media.audio(audio, rate, channels), _json(settings))
        segments = Transcription(job, audio if _media.is_live(audio) else (), channels or 1)
        return segments if stream else segments.transcript()

    def embed(self, texts: str | Iterable[str]) -> NDArray[np.float32]:
        """A row for each text, or one vector for one string. A text that is too long is cut."""
        if isinstance(texts, str):
            return self.embed([texts])[0]
        vectors = pieces(self._native.embed(list(texts)))
        # Even without rows it has the model's width, so that batches can be joined.
        return np.stack(vectors) if vectors else self.embed(["a"])[:0]

    def classify(self, picture: PictureLike, top: int = _native.TOP) -> list[Class]:
        """The likeliest classes, best first.

        The picture is a path, a file or its bytes, one of Pillow's, or uint8 [height, width, channels].
        """
        return [
            Class(*fields) for fields in pieces(self._native.classify(_media.picture(picture), max(top, 0)))
        ]

    def cancel(self) -> None:
        """Makes each request that has started raise `CancelledError` soon. Any thread may call it."""
        self._native.cancel()

    def __repr__(self) -> str:
        return f"<pteron.Model to {self.task}>"
