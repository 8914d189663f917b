import os
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path
from types import SimpleNamespace

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from qitos.core.errors import ToolError
from qitos.core.host import HostEnv
from qitos.kit.tool.codebase import CodebaseToolSet
from qitos.kit.workspace import prefilter
from qitos.kit.workspace.ignore import walk_files
from qitos.kit.workspace.search import LinePattern
from support.agents import run_tools
from support.programs import require_program

LINES = "Café au lait\r\nstraße 12\r\n\tdef  f(x):\r\nİK ſ\r\nfoo.bar[0]\r\n-v\r\n"
TREE = {
    ".gitignore": "build/\n*.log\n!keep.log\n/top.txt\n",
    ".ignore": "*.txt\n",
    ".hidden/h.txt": LINES,
    "utf8.txt": LINES + "你好 world",
    "a/latin.txt": LINES.encode("latin-1", "ignore"),
    "a/bom.py": LINES.encode("utf-8-sig"),
    "a/wide.txt": LINES.encode("utf-16"),
    "a/wider.txt": LINES.encode("utf-32"),
    "a/binary": b"def f\0",
    "a/late-binary": b"def f\n" + b"x\n" * 50_000 + b"\0",
    "a/b/.gitignore": "!*.log\nsecret*\n",
    "a/b/secret.txt": LINES,
    "a/b/x.log": LINES,
    "a/keep.log": LINES,
    "a/top.txt": LINES,
    "a/build/out.txt": LINES,
    "a.txt": LINES,
    "top.txt": LINES,
    "x.log": LINES,
}
PATTERNS = [
    *("café", "CAFÉ", r"caf.\s", r"caf\w ", "stra[^x]e", r"\d{2}$", "^caf", r"^\s+def\b", "你好"),
    *(r"(?<=def)\s+f", r"(a)u l\1", "lait|world|", "[[:digit:]]+", r"\p{Han}", "ik s", "-v", "x*"),
    *(r"(?i:CAF)[à-ÿ]", r"\Afoo\.", r"o{2}\.bar\[0]\Z", r"f\W\S\)", "(?x) d e f", r"\b(au|xx)\b"),
]


@pytest.fixture
def both_ways(root, tmp_path):
    """Grep with and without ripgrep on the path, and require the same result."""
    require_program("rg")
    tools = CodebaseToolSet(root)

    def grep(*args, **options):
        result = tools.grep_files(*args, **options)
        with pytest.MonkeyPatch.context() as patch:
            patch.setenv("PATH", str(tmp_path))
            assert tools.grep_files(*args, **options) == result
        return result

    return grep


@pytest.mark.parametrize("pattern", PATTERNS)
def test_ripgrep_changes_no_result(root, put, both_ways, pattern):
    put({name: content for name, content in TREE.items() if name != "a/late-binary"})
    assert both_ways(pattern)["matches"]
    both_ways(pattern, case_sensitive=True)
    env = HostEnv(root)
    ops = env.get_ops("file"), env.get_ops("process")
    loose = LinePattern(pattern, case_sensitive=False).loose
    assert prefilter.candidates(*ops, loose, ".", None, False, 30), "ripgrep refused the pattern"


@pytest.mark.parametrize(
    ("options", "files"),
    [
        ({}, "a/b/x.log a/bom.py a/keep.log a/latin.txt a/top.txt a/wide.txt a.txt utf8.txt"),
        ({"path": "a", "glob": "*.txt"}, "a/latin.txt a/top.txt a/wide.txt"),
        ({"path": "a/b"}, "a/b/x.log"),
        ({"path": "a/build"}, "a/build/out.txt"),
        ({"path": ".hidden"}, ".hidden/h.txt"),
        ({"path": "x.log"}, "x.log"),
        ({"path": "a/wider.txt"}, "a/wider.txt"),
        ({"glob": "a/*.{py,log}"}, "a/bom.py a/keep.log"),
        ({"glob": "!*.txt"}, "a/b/x.log a/bom.py a/keep.log"),
        ({"glob": "h.*", "include_hidden": True}, ".hidden/h.txt"),
        ({"limit": 2}, "a/b/x.log a/bom.py"),
    ],
)
def test_which_files_are_searched(put, both_ways, options, files):
    put(TREE)
    result = both_ways("def +f", files_with_matches=True, **options)
    assert (result["files"], result["truncated"]) == (files.split(), "limit" in options)


ATOMS = [
    "a",
    "s",
    "é",
    "É",
    "K",
    "你",
    ".",
    r"\w",
    r"\W",
    r"\s",
    r"\d",
    "[^a]",
    "[a-é]",
    "[€k]",
    " ",
]
REGEXES = st.recursive(
    st.sampled_from([*ATOMS, "^", "$", r"\b"]),
    lambda inner: st.one_of(
        st.builds("{}{}".format, inner, inner),
        st.builds("({}|{})".format, inner, inner),
        st.builds("(?:{}){}".format, inner, st.sampled_from(["*", "+", "?", "{2}", "{1,2}"])),
        st.builds("(?!{})".format, inner),
    ),
    max_leaves=5,
)


@settings(max_examples=100)
@given(
    REGEXES,
    st.lists(st.text("aAkſ\u212aéÉ€你 1\xa0", max_size=4), min_size=8, max_size=8),
    st.booleans(),
)
def test_ripgrep_never_skips_a_file_that_matches(pattern, lines, case_sensitive):
    require_program("rg")
    compiled = LinePattern(pattern, case_sensitive=case_sensitive)
    with tempfile.TemporaryDirectory() as folder:
        tools, env = CodebaseToolSet(folder), HostEnv(folder)
        matching = set()
        for number, line in enumerate(lines):
            for encoding in ("utf-8", "cp1252", "utf-16"):
                name = f"{number}.{encoding}"
                Path(folder, name).write_bytes(f"{line}\r\n".encode(encoding, "ignore"))
                text = tools.read_file(name)["content"].rstrip("\r\n")
                if compiled.find(text) is not None:
                    assert compiled.may_match(f"a\r\n{text}\r\na")
                    matching.add(name)
        ops = env.get_ops("file"), env.get_ops("process")
        assert matching <= set(prefilter.candidates(*ops, compiled.loose, ".", None, False, 30))


PARTS = st.sampled_from(["a", "b", "*", "**", "?", "*.x", "a*", "[ab]", "[!a]*", "b.x", "*a*x"])
RULES = st.builds(
    "{}{}{}{}".format,
    st.sampled_from(["", "", "!"]),
    st.sampled_from(["", "", "/"]),
    st.lists(PARTS, min_size=1, max_size=3).map("/".join),
    st.sampled_from(["", "", "/", " ", "\r"]),
)


@pytest.fixture(scope="module")
def repository(tmp_path_factory):
    require_program("git")
    folder = tmp_path_factory.mktemp("git")
    subprocess.run(["git", "init", "-q", folder], check=True)
    for parent in ("", "a", "b", "a/a", "a/b", "a/b/a"):
        (folder / parent).mkdir(exist_ok=True)
        for name in ("a.x", "b.x", "ab", "c"):
            (folder / parent / name).write_text("x")
    return folder


@settings(max_examples=120)
@given(st.lists(RULES, max_size=4), st.lists(RULES, max_size=3))
def test_ignore_rules_agree_with_git(repository, outer, inner):
    (repository / ".gitignore").write_text("\n".join(outer))
    (repository / "a/.gitignore").write_text("\n".join(inner))
    command = ["git", "ls-files", "--others", "--exclude-per-directory=.gitignore"]
    expected = subprocess.check_output(command, cwd=repository, text=True).split()
    files = walk_files(HostEnv(repository).get_ops("file"), include_hidden=True)
    assert sorted(entry.path for entry in files) == sorted(expected)
    grepped = CodebaseToolSet(repository).grep_files("x", files_with_matches=True)["files"]
    assert sorted(grepped) == sorted(path for path in expected if "gitignore" not in path)


@pytest.mark.parametrize(
    ("pattern", "files"),
    [
        ("*.py", "a.py src/b.py src/deep/c.py"),
        ("./*.py", "a.py"),
        ("src/*.py", "src/b.py"),
        ("src/**/*.{py,md}", "src/b.py src/deep/c.py src/e.md"),
        ("src/**", "src/b.py src/deep/c.py src/e.md"),
        ("**/deep/?.py", "src/deep/c.py"),
        (".github/**/*.yml", ".github/ci.yml"),
        ("**/.env", ".env"),
        ("*.yml", ""),
        ("nowhere/*.py", ""),
    ],
)
def test_globs(root, put, pattern, files):
    names = "a.py src/b.py src/deep/c.py src/e.md .github/ci.yml .env out/d.py"
    put(dict.fromkeys(names.split(), "") | {".gitignore": "out\n"})
    assert CodebaseToolSet(root).glob_files(pattern)["files"] == files.split()


def test_a_run_does_not_find_its_own_trace(root, put):
    put({"a.txt": "needle"})
    calls = [("grep_files", {"pattern": "needle", "files_with_matches": True})] * 2
    tracing = {"trace": True, "trace_logdir": str(root / "runs")}
    assert run_tools(CodebaseToolSet(root), *calls, **tracing)[1]["files"] == ["a.txt"]
    assert CodebaseToolSet(root).grep_files("needle", path="runs")["matches"]


def test_no_pattern_hangs(root, put):
    put({"a" * 200: "a" * 100 + "!a\n", ".gitignore": "*a" * 40 + "b\n" + "**/" * 40 + "b"})
    tools = CodebaseToolSet(root)
    assert tools.glob_files("*a" * 40 + "b")["files"] == []
    for pattern, message in [
        ("(a|aa)+$", "too long"),
        ("((a{1000}){1000}){1000}", "too large"),
        ("a{999999999}", "too large"),
        ("(" * 900 + ")" * 900, "not a regular expression"),
        ("f(", "regex=false"),
        ("a" * 3000, "1 to 2000"),
    ]:
        with pytest.raises(ToolError, match=message):
            tools.grep_files(pattern)
    with pytest.raises(ToolError, match="alternatives"):
        tools.glob_files("{a,b}" * 40)


def test_a_match_in_a_huge_line_is_shown_in_place(put, both_ways):
    put({"min.js": "one\n" + "x" * 3_000_000 + "needle" + "y" * 1000 + "\nneedle"})
    first, second = both_ways("needle", regex=False)["matches"]
    assert (first["line"], second["line"]) == (2, 3)
    assert "xneedley" in first["text"] and len(first["text"]) < 210


def test_odd_names_and_special_files(root, put, both_ways):
    put({"-rf/a b\n.txt": "needle", "[id]/page.tsx": "needle"})
    os.mkfifo(root / "pipe")
    assert both_ways("needle", path="-rf")["count"] == 1
    assert CodebaseToolSet(root).glob_files("[id]/*.tsx")["files"] == ["[id]/page.tsx"]
    shutil.copy(root / "[id]/page.tsx", os.fsencode(root) + b"/caf\xe9")
    assert both_ways("needle")["count"] == 3
    with pytest.raises(ToolError, match="not a regular file"):
        CodebaseToolSet(root).read_file("pipe")


@pytest.mark.parametrize(
    "parser",
    [None, SimpleNamespace(), SimpleNamespace(parse=lambda pattern: [("NEW_KIND", 1, 2)])],
)
def test_search_works_on_a_python_whose_private_parser_has_changed(tmp_path, monkeypatch, parser):
    assert prefilter.parse("b+c") is not None
    (tmp_path / "a.txt").write_text("a\nbbc\n")
    monkeypatch.setitem(sys.modules, "re._parser", parser)
    prefilter._trusted_parser.cache_clear()
    try:
        found = CodebaseToolSet(tmp_path).grep_files("b+c")
        assert prefilter.parse("b+c") is None
    finally:
        prefilter._trusted_parser.cache_clear()
    assert found["matches"] == [{"path": "a.txt", "line": 2, "text": "bbc"}]
