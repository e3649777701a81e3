"""The manual's examples."""

import re


def test_the_examples_run(root, monkeypatch, capsys):
    monkeypatch.chdir(root)
    manual = (root / "docs/python.md").read_text()
    exec("\n".join(re.findall(r"```python\n(.*?)```", manual, re.DOTALL)), {})
    assert f"  # {capsys.readouterr().out}" in manual


def test_the_example_of_switching_runs(root, monkeypatch):
    monkeypatch.chdir(root)
    (example,) = re.findall(r"```python\n(.*?)```", (root / "docs/switching.md").read_text(), re.DOTALL)
    exec(example, names := {})
    assert names["Runtime"].__module__ == "pteron.runtime"
