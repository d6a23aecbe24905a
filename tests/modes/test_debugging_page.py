"""docs/debugging.md: its examples print what it shows."""

import re


def comparable(text):
    """Without paths and times, and in an order that does not depend on times."""
    text = re.sub(r"called at .*:\d+|\b\d+\.\d{3}\b", "", text)
    return sorted(line.split() for line in text.splitlines())


def test_the_examples_print_what_the_page_shows(root, tmp_path, monkeypatch, capsys):
    page = (root / "docs" / "debugging.md").read_text(encoding="utf-8")
    examples = re.findall(r"```python\n(.*?)```(?:\n```text\n(.*?)```)?", page, re.S)
    assert examples
    monkeypatch.chdir(tmp_path)
    names = {}
    for number, (code, shown) in enumerate(examples):
        script = tmp_path / f"example_{number}.py"
        script.write_text(code, encoding="utf-8")
        exec(compile(code, script, "exec"), names)
        # Temporaries depend on the number of threads.
        printed, shown = (re.sub(r"(?m) +[\d,]+$", "", t) for t in (capsys.readouterr().out, shown))
        assert comparable(printed) == comparable(shown)
