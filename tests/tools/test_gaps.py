"""A tool that has to go on without something says so."""

import zipfile
from pathlib import Path

from qitos.core.errors import ToolError
from qitos.core.host._files import HostFileOps
from qitos.kit.tool.codebase import CodebaseToolSet
from qitos.kit.tool.epub import EpubToolSet
from support.agents import run_tools


class Locked(HostFileOps):
    """Permissions do not stop root, who may be running the tests."""

    def open_read(self, path):
        return super().open_read(self._unless_locked(path))

    def list_directory(self, path="."):
        return super().list_directory(self._unless_locked(path))

    def _unless_locked(self, path):
        if path.startswith("locked"):
            raise ToolError("Permission denied.")
        return path


def test_a_search_warns_of_what_it_cannot_read_but_not_of_binary_files(caplog):
    Path("locked").mkdir()
    for name in ("open.txt", "locked.txt", "locked/inner.txt"):
        Path(name).write_text("a\n")
    Path("picture").write_bytes(b"\x89PNG a")
    tools = CodebaseToolSet()
    ops = {
        "file": Locked("."),
        "process": tools.grep_files.context_for(None, ".")["ops"]["process"],
    }
    found = tools.grep_files(r"^(?=a)", runtime_context={"ops": ops})
    assert [match["path"] for match in found["matches"]] == ["open.txt"]
    assert '"locked.txt"' in caplog.text and "picture" not in caplog.text
    tools.glob_files("*.txt", runtime_context={"ops": ops})
    assert 'The folder "locked"' in caplog.text


def test_ignore_rules_that_cannot_be_read(caplog):
    Path(".gitignore").write_bytes(b"\0\1\2 built")
    Path("built").touch()
    [found] = run_tools("codebase", ("glob_files", {"pattern": "*"}), workspace=".")
    assert found["files"] == ["built"] and '".gitignore" are not applied' in caplog.text


def test_a_book_with_a_missing_chapter_and_a_broken_table_of_contents(caplog):
    with zipfile.ZipFile("b.epub", "w") as book:
        book.writestr("META-INF/container.xml", '<c><rootfile full-path="p.opf"/></c>')
        items = '<item id="a" href="a.html"/><item id="n" href="n.html" properties="nav"/>'
        book.writestr("p.opf", f'<p>{items}<itemref idref="a"/><itemref idref="lost"/></p>')
        book.writestr("a.html", "<p>Dawn</p>")
        book.writestr("n.html", "<nav>")
    assert EpubToolSet().list_chapters("b.epub")["chapters"][0]["title"] == "Dawn"
    assert "lacks 1 of the chapters" in caplog.text and "contents is damaged" in caplog.text
