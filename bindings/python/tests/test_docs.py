"""The manual's examples."""

import re


def test_the_examples_run(root, monkeypatch, capsys):
    monkeypatch.chdir(root)
    manual = (root / "docs/python.md").read_text()
    exec("\n".join(re.findall(r"```python\n(.*?)```", manual, re.DOTALL)), {})
    assert f"  # {capsys.readouterr().out}" in manual
