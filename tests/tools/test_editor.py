import codecs
import json
import os
from concurrent.futures import ThreadPoolExecutor

import pytest

from qitos.core.errors import ToolError
from qitos.kit.tool import EditorToolSet, ListFiles, ReadFile, WriteFile, editor_tools
from qitos.kit.tool.codebase import CodebaseToolSet
from qitos.kit.toolset import codebase_tools
from qitos.kit.workspace.text import MAX_WHOLE_FILE
from support.agents import run_tools


def test_each_editor_tool_through_the_engine(root):
    *_, view, search, tree, folder = run_tools(
        editor_tools(root),
        ("create", {"path": "src/a.py", "content": "one\ntwo\nthree\n"}),
        ("str_replace", {"path": "src/a.py", "old_str": "two", "new_str": "2"}),
        ("insert", {"path": "src/a.py", "insert_line": 0, "new_str": "zero"}),
        ("replace_lines", {"path": "src/a.py", "start_line": 4, "end_line": 4, "replacement": "3"}),
        ("view", {"path": "src/a.py", "view_range": [2, 3]}),
        ("search", {"path": ".", "keyword": "one"}),
        ("list_tree", {}),
        ("view", {"path": "src"}),
    )
    assert (root / "src/a.py").read_text() == "zero\none\n2\n3\n"
    assert (view["content"], view["total_lines"], view["has_more"]) == ("2\tone\n3\t2", 4, True)
    assert search["matches"] == [{"path": "src/a.py", "line": 2, "text": "one"}]
    assert (tree["content"], folder["content"]) == ("src/\n  a.py", "a.py")


def test_each_codebase_tool_through_the_engine(root):
    *_, whole, part, listing, globbed, grepped, missing = run_tools(
        codebase_tools(root),
        ("make_directory", {"path": "docs/empty"}),
        ("write_file", {"path": "docs/a.md", "content": "one\n"}),
        ("append_file", {"path": "docs/a.md", "content": "two\nthree"}),
        ("read_file", {"path": str(root / "docs/a.md")}),
        ("read_file_range", {"path": "docs/a.md", "offset": 1, "limit": 1}),
        ("list_files", {"path": "docs"}),
        ("glob_files", {"pattern": "**/*.md"}),
        ("grep_files", {"pattern": "^T.*e$"}),
        ("read_file", {"path": "nope.md"}),
    )
    assert (whole["path"], whole["content"]) == ("docs/a.md", "one\ntwo\nthree")
    assert part["content"] == "two\n"
    assert listing["files"] == [
        {"name": "a.md", "type": "file", "size": 13},
        {"name": "empty", "type": "dir"},
    ]
    assert globbed["files"] == ["docs/a.md"]
    assert grepped["matches"] == [{"path": "docs/a.md", "line": 3, "text": "three"}]
    assert missing == {"status": "error", "error": '"nope.md" does not exist.'}


def test_single_tools_work_alone_and_in_a_run(root):
    WriteFile(root).run("a.txt", content="é")
    assert ReadFile(workspace_root=root).run(path="a.txt")["content"] == "é"
    with pytest.raises(ToolError, match="does not exist"):
        ReadFile(root).run(path="b.txt")
    read, listed = run_tools(
        [ReadFile(root), ListFiles(root)], ("read_file", {"path": "a.txt"}), ("list_files", {})
    )
    assert (read["content"], listed["count"]) == ("é", 1)


@pytest.mark.parametrize("numbered", [False, True])
def test_text_copied_from_view_matches_in_a_crlf_file(root, put, numbered):
    put({"a.c": "int f() {\r\n\treturn 1;\r\n}\r\n"})
    editor = EditorToolSet(root)
    copied = editor.view("a.c", [2, 3])["content"]
    if not numbered:
        copied = "\n".join(line.partition("\t")[2] for line in copied.split("\n"))
    editor.str_replace("a.c", copied, copied.replace("1;", "2;\n\t// two"))
    assert (root / "a.c").read_bytes() == b"int f() {\r\n\treturn 2;\r\n\t// two\r\n}\r\n"


def test_a_number_and_a_tab_are_data_unless_they_name_that_line(root, put):
    put({"a.tsv": "13\tfoo\n"})
    with pytest.raises(ToolError, match="is not in"):
        EditorToolSet(root).str_replace("a.tsv", "12\tfoo", "12\tbar")


@pytest.mark.parametrize("start", ["Voilà\n", "x\n" * 5000])
def test_latin_1_reads_as_itself(root, put, start):
    quote = "«\xa0café\xa0»" if "à" in start else "café"  # the first ends in valid UTF-8
    put({"f": (start + quote).encode("latin-1")})
    EditorToolSet(root).str_replace("f", quote, "thé")
    assert (root / "f").read_bytes() == (start + "thé").encode("latin-1")


def test_a_failed_match_shows_the_nearest_text(root, put):
    filler = "".join(f"value_{n} = compute({n})\n" for n in range(3000))
    put({"a.py": f"{filler}def total(items):\n\treturn sum(items)\n{filler}"})
    editor = EditorToolSet(root)
    with pytest.raises(ToolError, match=r"line 3001:\n3001\tdef total\(items\):\n3002\t\treturn"):
        editor.str_replace("a.py", "def total(item):\n\treturn sum(item)", "")
    with pytest.raises(ToolError, match="Only the whitespace differs"):
        editor.str_replace("a.py", "def total(items):\n    return sum(items)", "")


def test_an_ambiguous_match_shows_where(root, put):
    put({"a.py": "x = 1\ny = 2\nx = 1\naaa\n"})
    with pytest.raises(ToolError, match="2 times, at lines 1, 3"):
        EditorToolSet(root).str_replace("a.py", "x = 1", "x = 3")
    with pytest.raises(ToolError, match="2 times, at lines 4"):
        EditorToolSet(root).str_replace("a.py", "aa", "b")
    assert (root / "a.py").read_text() == "x = 1\ny = 2\nx = 1\naaa\n"


@pytest.mark.parametrize(
    "data", [b"\x89PNG\r\n\x1a\nabc", b"abc\0\0\0\1", b"%PDF-1.4 abc", bytes(range(1, 256)) * 4]
)
def test_binary_files_are_refused(root, put, data):
    put({"blob": data})
    results = run_tools(
        [editor_tools(root), codebase_tools(root)],
        ("view", {"path": "blob"}),
        ("read_file", {"path": "blob"}),
        ("search", {"path": "blob", "keyword": "abc"}),
        ("str_replace", {"path": "blob", "old_str": "abc", "new_str": "x"}),
        ("insert", {"path": "blob", "insert_line": 0, "new_str": "x"}),
        ("append_file", {"path": "blob", "content": "x"}),
    )
    assert all("binary" in result["error"] for result in results)
    assert (root / "blob").read_bytes() == data


@pytest.mark.parametrize(
    ("before", "edit", "after"),
    [
        ("a\nb", ("insert", 2, "c\n"), "a\nb\nc"),
        ("a\nb\n", ("insert", 2, "c"), "a\nb\nc\n"),
        ("a\n", ("insert", 0, ""), "\na\n"),
        ("a", ("insert", 1, ""), "a\n\n"),
        ("", ("insert", 0, "a\n"), "a\n"),
        ("a\nb", ("replace_lines", 2, 2, ""), "a"),
        ("a\nb\n", ("replace_lines", 1, 2, ""), ""),
        ("a\nb", ("replace_lines", 2, 2, "c\n"), "a\nc"),
        ("a\fb\u2028c\nd\n", ("replace_lines", 2, 2, "e"), "a\fb\u2028c\ne\n"),
        ("a\r\nb\nc\r\n", ("str_replace", "a\nb\nc", "x\ny\nz"), "x\r\ny\nz\r\n"),
        ("a\r\nb\r\n", ("str_replace", "a\r\nb", "a\r\nc\r\nb"), "a\r\nc\r\nb\r\n"),
    ],
)
def test_line_edges(root, put, before, edit, after):
    put({"f": before})
    getattr(EditorToolSet(root), edit[0])("f", *edit[1:])
    assert (root / "f").read_bytes() == after.encode()


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (("insert", "f", 3, "x"), "from 0 to 2"),
        (("replace_lines", "f", 2, 3, "x"), "has 2 lines"),
        (("view", "f", [5, 9]), "past the end"),
        (("view", "f", [2, 1]), "view_range must be"),
        (("str_replace", "f", "", "x"), "old_str is empty"),
        (("str_replace", "f", "b", "\udce9"), "broken character|unicode"),
        (("str_replace", "f", "b", "你"), "in Latin-1"),
        (("str_replace", "new/f", "a", "b"), "does not exist"),
        (("create", ".", "x"), "is a folder"),
        (("create", "new/", "x"), "names a folder"),
        (("create", "f/g", "x"), "not a folder"),
    ],
)
def test_bad_edits_change_nothing(root, put, call, message):
    put({"f": b"caf\xe9\nb\n"})
    with pytest.raises(ToolError, match=message):
        getattr(EditorToolSet(root), call[0])(*call[1:])
    assert os.listdir(root) == ["f"]
    assert (root / "f").read_bytes() == b"caf\xe9\nb\n"


def test_a_file_past_the_limit_is_refused_for_editing(root):
    with open(root / "big", "wb") as stream:
        stream.truncate(MAX_WHOLE_FILE + 1)
    with pytest.raises(ToolError, match="the limit"):
        EditorToolSet(root).insert("big", 0, "x")


@pytest.mark.parametrize("lines", [2, 40_000])
@pytest.mark.parametrize(
    ("bom", "encoding"), [(b"", "utf-8"), (b"", "latin-1"), (codecs.BOM_UTF16_BE, "utf-16-be")]
)
def test_append_follows_the_files_encoding_and_endings(root, put, bom, encoding, lines):
    put({"f": bom + ("éé\r\n" * lines).encode(encoding)})
    CodebaseToolSet(root).append_file("f", "ü\n")
    assert (root / "f").read_bytes() == bom + ("éé\r\n" * lines + "ü\r\n").encode(encoding)


def test_pages_fit_a_result_and_add_up_to_the_file(root, put):
    text = "".join(f'{n}\t"é\\"\r\n' for n in range(30_000))
    put({"f": text})
    pages = [CodebaseToolSet(root).read_file("f")]
    assert pages[0]["truncated"] and f"offset={pages[0]['end_line']}" in pages[0]["note"]
    while pages[-1]["has_more"]:
        pages.append(CodebaseToolSet(root).read_file_range("f", pages[-1]["end_line"], 10**6))
    assert "".join(page["content"] for page in pages) == text
    pages.append(EditorToolSet(root).view("f"))
    assert max(len(json.dumps(page, ensure_ascii=False)) for page in pages) < 30_000


def test_a_huge_line_is_clipped_and_the_next_is_reachable(root, put):
    put({"f": '"' * 2_000_000 + "\nnext\n"})
    first = EditorToolSet(root).view("f")
    assert first["truncated"] and "too long" in first["note"] and len(json.dumps(first)) < 30_000
    assert EditorToolSet(root).view("f", [2, -1])["content"] == "2\tnext"


def test_concurrent_edits_of_one_file_are_all_kept(root, put):
    put({"f": "".join(f"<{n}>\n" for n in range(24))})
    with ThreadPoolExecutor(8) as pool:
        list(pool.map(lambda n: EditorToolSet(root).str_replace("f", f"<{n}>", "ok"), range(24)))
    assert (root / "f").read_text() == "ok\n" * 24


def test_a_wide_tree_gives_up_depth_before_folders(root, put):
    put({f"a/{n}.txt": "" for n in range(600)} | {"z/last.txt": ""})
    tree = EditorToolSet(root).list_tree()
    assert (tree["content"], tree["truncated"]) == ("a/\nz/", True)
