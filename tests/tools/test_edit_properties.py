"""An edit leaves every other byte alone, whatever the encoding and line endings."""

import codecs
import stat
import tempfile
from dataclasses import dataclass
from pathlib import Path

from hypothesis import given, settings
from hypothesis import strategies as st

from qitos.kit.tool import EditorToolSet

WIDE = "ab \t\fé€你😀\u2028\x85"
FORMATS = [
    (b"", "utf-8", WIDE),
    (codecs.BOM_UTF8, "utf-8", WIDE),
    (codecs.BOM_UTF16_LE, "utf-16-le", WIDE),
    (codecs.BOM_UTF16_BE, "utf-16-be", WIDE),
    (codecs.BOM_UTF32_LE, "utf-32-le", WIDE),
    (b"", "utf-16-le", "ab \té"),
    (b"", "latin-1", "ab \téüñ"),
    (b"", "cp1252", "ab \t€“”"),
]


@dataclass
class File:
    bom: bytes
    encoding: str
    alphabet: str
    lines: list[str]
    endings: list[str]
    mode: int

    def encoded(self, first, last):
        pairs = zip(self.lines[first:last], self.endings[first:last], strict=True)
        return "".join(line + ending for line, ending in pairs).encode(self.encoding)

    def edit(self, name, *args):
        with tempfile.TemporaryDirectory() as folder:
            path = Path(folder, "f")
            path.write_bytes(self.bom + self.encoded(0, None))
            path.chmod(self.mode)
            getattr(EditorToolSet(folder), name)("f", *args)
            assert stat.S_IMODE(path.stat().st_mode) == self.mode
            assert list(Path(folder).iterdir()) == [path]
            return path.read_bytes()

    def between(self, data, before, after):
        """The text of ``data`` between two runs of bytes that must have survived."""
        assert data.startswith(self.bom + before) and data.endswith(after)
        middle = data[len(self.bom + before) : len(data) - len(after)].decode(self.encoding)
        if len(kinds := set(self.endings) - {""}) == 1:
            assert middle.replace("\r\n", "\n").replace("\n", kinds.pop()) == middle
        return middle.replace("\r\n", "\n")


@st.composite
def files(draw):
    bom, encoding, alphabet = draw(st.sampled_from(FORMATS))
    bodies = draw(st.lists(st.text(alphabet, max_size=6), min_size=1, max_size=6))
    # The marks make each line unique, and the accent tells Latin-1 from UTF-8.
    lines = [f"<{n}é {body}{n}>" for n, body in enumerate(bodies)]
    ending = st.sampled_from(draw(st.sampled_from([["\n"], ["\r\n"], ["\n", "\r\n"]])))
    endings = [draw(ending) for _ in lines[1:]] + [draw(ending | st.just(""))]
    return File(bom, encoding, alphabet, lines, endings, draw(st.sampled_from([0o644, 0o751])))


def new_lines(file):
    return st.lists(st.text(file.alphabet, min_size=1, max_size=4), min_size=1, max_size=3)


def line_span(file):
    index = st.integers(0, len(file.lines) - 1)
    return st.tuples(index, index).map(sorted)


@settings(max_examples=250)
@given(files(), st.data())
def test_str_replace(file, data):
    first, last = data.draw(line_span(file))
    old = "\n".join(file.lines[first : last + 1])[1:]
    new = data.draw(st.text(file.alphabet + "\n", max_size=8) | st.just(old.replace("a", "\nb")))
    before = file.encoded(0, first) + "<".encode(file.encoding)
    after = file.endings[last].encode(file.encoding) + file.encoded(last + 1, None)
    assert file.between(file.edit("str_replace", old, new), before, after) == new


@settings(max_examples=150)
@given(files(), st.data())
def test_replace_lines(file, data):
    first, last = data.draw(line_span(file))
    new = "\n".join(data.draw(new_lines(file)))
    result = file.edit("replace_lines", first + 1, last + 1, new)
    after = file.endings[last].encode(file.encoding) + file.encoded(last + 1, None)
    assert file.between(result, file.encoded(0, first), after) == new


@settings(max_examples=150)
@given(files(), st.data())
def test_insert(file, data):
    line = data.draw(st.integers(0, len(file.lines)))
    new = "\n".join(data.draw(new_lines(file)))
    result = file.edit("insert", line, new)
    unended = line == len(file.lines) and not file.endings[-1]
    added = file.between(result, file.encoded(0, line), file.encoded(line, None))
    assert added == (f"\n{new}" if unended else f"{new}\n")


@settings(max_examples=200)
@given(*[st.lists(st.sampled_from(b"a\r\n\t\x81\xa9\xc3\xe2\xed\xa0\xf0"), max_size=12)] * 2)
def test_bytes_of_no_encoding_survive(before, after):
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "f")
        path.write_bytes(bytes(before) + b"OLD" + bytes(after))
        EditorToolSet(folder).str_replace("f", "OLD", "new")
        assert path.read_bytes() == bytes(before) + b"new" + bytes(after)
