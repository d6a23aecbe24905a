import re


def test_the_examples_print_what_the_page_shows(root, capsys):
    page = (root / "docs" / "graphs.md").read_text(encoding="utf-8")
    exec("\n".join(re.findall(r"```python\n(.*?)```", page, re.S)), {})
    assert capsys.readouterr().out == "".join(re.findall(r"```text\n(.*?)```", page, re.S))
