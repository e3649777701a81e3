"""Whole tasks, on the tiny models of the fixtures."""

import io
import json
import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pteron
import pytest

GREEDY = {"temperature": 0, "max_tokens": 12}


@pytest.fixture(scope="module")
def tasks(fixtures):
    return fixtures / "tasks"


@pytest.fixture(scope="module")
def expected(tasks):
    return json.loads((tasks / "expected.json").read_text())


def tone(rate):
    time = np.arange(rate) / rate
    return 0.3 * np.sin(2 * np.pi * 1000 * time) * (abs(time - 0.5) < 0.25)


def test_generate_yields_strings(tasks, expected):
    model, answers = pteron.Model(tasks / "chat"), expected["chat"]
    assert list(model.generate("Hello", **GREEDY)) == list(answers["hello"]["text"])
    assert model.generate("Hello", chat=True, stop=None, **GREEDY).text() == answers["chat"]["text"]
    tools = answers["tools"]
    assert model.generate(tools["messages"], **tools["settings"], **GREEDY).text() == tools["text"]
    reply = model.generate("Hello", stop="ex", top_k=np.int64(1)).reply()
    assert (reply.text, reply.stop, reply.new_tokens) == ("FJAJ", "stop_string", 6)
    assert json.loads(model.generate("a", json_schema={"type": "boolean"}).text()) in (True, False)


def test_generate_takes_pictures_and_recordings(tasks, expected):
    seen = pteron.Model(tasks / "vision").generate("What?", images=tasks / "picture.png", **GREEDY)
    heard = pteron.Model(tasks / "hearing").generate("What?", audio=[tasks / "tones.flac"], **GREEDY)
    assert [seen.text(), heard.text()] == [expected[name]["what"]["text"] for name in ("vision", "hearing")]


def test_a_hook_changes_or_replaces_the_logits(tasks):
    def next_in_line(tokens, logits):
        logits[tokens[-1] + 1] = 1e3

    model = pteron.Model(tasks / "chat")
    assert model.generate("a", on_logits=next_in_line, max_tokens=3).text() == "bcd"
    assert model.generate("a", on_logits=lambda *_: np.eye(101)[5] * 1e3, max_tokens=2).text() == "!!"
    with pytest.raises(pteron.InvalidInputError, match="gave 2 logits"):
        model.generate("a", on_logits=lambda _, logits: logits[:2]).text()


def test_another_thread_cancels_only_what_has_started(tasks):
    model = pteron.Model(tasks / "chat")
    stream = model.generate("Hello", **GREEDY)
    assert next(stream) == "F"
    (thread := threading.Thread(target=model.cancel)).start()
    thread.join()
    with pytest.raises(pteron.CancelledError):
        next(stream)
    assert len(model.generate("Hello", **GREEDY).text()) == 12


def test_threads_may_share_a_model(tasks):
    model, prompts = pteron.Model(tasks / "chat"), [f"Hello {number}" for number in range(8)]
    with ThreadPoolExecutor(4) as pool:
        together = list(pool.map(lambda prompt: model.generate(prompt, **GREEDY).text(), prompts))
    assert together == [model.generate(prompt, **GREEDY).text() for prompt in prompts]


def test_transcribe_takes_files(tasks):
    model, path = pteron.Model(str(tasks / "speech")), tasks / "tones.ogg"
    for source in (path, str(path), path.read_bytes(), io.BytesIO(path.read_bytes())):
        assert model.transcribe(source, language="en").text == " low high mid"
    transcript = model.transcribe(tasks / "tones.flac", timestamps=True)
    assert (transcript.language, transcript.segments[1]) == ("en", pteron.Segment(1.02, 1.4, " high"))
    assert transcript.srt().startswith("1\n00:00:00,200") and transcript.vtt().startswith("WEBVTT")


def test_only_warnings_of_our_own_are_logged(tasks, caplog):
    files = {file.name: file.read_bytes() for file in (tasks / "speech").iterdir()}
    # The tokenizers library warns when it numbers an added token itself.
    model = pteron.Model(files | {"tokenizer_config.json": b'{"eos_token": "<end>"}'})
    model.transcribe((tasks / "tones.wav").read_bytes()[:12_844])
    assert caplog.messages == ["the audio ends after 1.6 seconds, sooner than its header says"]


def test_transcribe_takes_samples_whole_or_as_they_arrive(tasks):
    model, mono = pteron.Model(tasks / "speech"), tone(8000)
    stereo = np.stack([mono, mono], 1)
    for samples in (
        mono,
        list(mono),
        stereo,
        (mono * 32767).astype(np.int16),
        (mono * 127 + 128).astype("u1"),
    ):
        assert model.transcribe(samples, rate=8000).text == " mid"
    given = []
    chunks = (given.append(chunk) or chunk for chunk in [stereo, stereo * 0, stereo * 0, stereo])
    stream = model.transcribe(chunks, rate=8000, channels=2, stream=True)
    assert (next(stream).text, len(given), stream.progress) == (" mid", 3, None)
    assert stream.transcript().text == " mid mid"


def test_embed_gives_an_array(tasks, expected):
    model, cases = pteron.Model(tasks / "sentences"), expected["sentences"]
    vectors = model.embed(case["text"] for case in cases)
    np.testing.assert_allclose(vectors, [case["vector"] for case in cases], atol=1e-4)
    assert (vectors.dtype, model.embed("a").shape, model.embed([]).shape) == (np.float32, (16,), (0, 16))


def test_classify_takes_files_and_pixels(tasks, expected):
    model = pteron.Model({file.name: file.read_bytes() for file in (tasks / "pictures").iterdir()}, threads=1)
    classes = model.classify(tasks / "picture.png")
    assert (model.task, len(classes), classes[0].index, classes[0].label) == ("classify", 5, 1, "bee")
    assert classes[0].probability == pytest.approx(expected["pictures"][0]["odds"][1], abs=0.003)
    bitmap = (tasks / "picture.bmp").read_bytes()
    pixels = np.frombuffer(bitmap[54:], np.uint8).reshape(37, 52, 3)[::-1, :, ::-1]
    assert model.classify(pixels, top=2) == model.classify(bitmap, top=2) == classes[:2]


def test_mistakes_raise_at_once_with_their_cure(tasks):
    chat, speech, pictures = (pteron.Model(tasks / name) for name in ("chat", "speech", "pictures"))
    for kind, part, call in [
        (FileNotFoundError, "nowhere", lambda: pteron.Model(tasks / "nowhere")),
        (FileNotFoundError, "no.wav", lambda: speech.transcribe("no.wav")),
        (ValueError, "transcribe", lambda: speech.embed(["a"])),
        (ValueError, "max_tokens", lambda: chat.generate("a", max_new_tokens=1)),
        (ValueError, "cannot be used", lambda: chat.generate("a", temperature=float("nan"))),
        (pteron.LimitError, "too long", lambda: chat.generate("a" * 400)),
        (ValueError, "rate=16000", lambda: speech.transcribe(tone(8000))),
        (ValueError, "transpose", lambda: speech.transcribe(np.zeros((2, 99)), rate=8000)),
        (ValueError, "no samples", lambda: speech.transcribe(np.zeros(0), rate=8000)),
        (ValueError, "uint8", lambda: pictures.classify(np.zeros((4, 4, 3)))),
    ]:
        with pytest.raises(kind, match=part):
            call()
