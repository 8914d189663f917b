import json
import os
import subprocess
import sys
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from qitos.kit import SecurityAuditToolSet
from qitos.kit.tool.security.secrets import evidence
from support import labelled_repo
from support.agents import run_tools
from support.http import Reply, serve

SECRETS = labelled_repo.made_up_secrets()


def audit(*names, **options):
    return run_tools({"use": "security-audit", **options}, *[(name, {}) for name in names])


def write(files):
    for name, content in files.items():
        Path(name).parent.mkdir(parents=True, exist_ok=True)
        Path(name).write_bytes(content if isinstance(content, bytes) else content.encode())


def test_precision_and_recall_on_the_labelled_repository():
    flaws = labelled_repo.build(".").flaws
    found = labelled_repo.reported(audit(*labelled_repo.SCANS))
    assert len(found & flaws) / len(found) >= 0.95
    assert len(found & flaws) / len(flaws) >= 0.95


def test_no_tool_shows_a_secret_or_changes_a_file():
    labelled_repo.build(".")
    password = SECRETS["PASSWORD"]
    write(
        {
            "a.py": f'os.system("mysql -p{password} " + x)\neval(x, dict(password="{password}"))',
            "dev-requirements.txt": f"git+https://me:{password}@git.test/a\nb @ https://me:{password}@git.test/b",
        }
    )  # fmt: skip

    def contents():
        return {path: path.is_file() and path.read_bytes() for path in Path().rglob("*")}

    before = contents()
    shown = json.dumps(audit(*[tool.name for tool in SecurityAuditToolSet().tools()]))
    assert "mysql -p****" in shown
    assert [name for name, value in SECRETS.items() if value[4:12] in shown] == []
    assert contents() == before


def test_inventory_entrypoints_and_hotspots():
    labelled_repo.build(".")
    inventory, entry, spots = audit("audit_inventory", "audit_entrypoints", "audit_hotspots")
    assert (inventory["languages"]["python"], inventory["manifests"]) == (3, ["requirements.txt"])
    ping = {"file": "shop/views.py", "line": 22, "kind": "http", "name": "GET /ping -> ping"}
    assert ping in entry["entrypoints"]
    assert {(e["file"], e["kind"]) for e in entry["entrypoints"]} == {
        ("shop/views.py", "http"),
        ("shop/views.py", "main"),
        ("web/server.js", "http"),
        ("legacy/find.php", "http"),
        ("worker/main.go", "main"),
        ("Dockerfile", "container"),
    }
    top = spots["hotspots"][0]
    assert (top["file"], top["line"], top["severity"]) == ("shop/views.py", 28, "critical")


def test_given_findings_are_ranked_and_many_small_ones_do_not_win():
    small = [{"file": "a.py", "line": n, "severity": "low"} for n in range(1, 50)]
    large = [{"file": name, "line": 9, "severity": "High"} for name in ("tests/c.py", "b.py")]
    [result] = run_tools("security-audit", ("audit_hotspots", {"findings": small + large}))
    assert [spot["file"] for spot in result["hotspots"]] == ["b.py", "a.py", "tests/c.py"]


def test_categories_and_the_limit():
    labelled_repo.build(".")
    toolset = {"use": "security-audit", "max_matches": 2}
    calls = [("audit_sink_scan", {"category": c}) for c in ("SQL_injection", "magic")]
    sql, unknown = run_tools(toolset, *calls)
    assert [f["category"] for f in sql["findings"]] == ["sql", "sql"]
    assert (sql["findings"][0]["severity"], sql["total"], sql["truncated"]) == ("critical", 5, True)
    assert "Use: all, code, command" in unknown["error"]


@pytest.mark.parametrize(
    ("body", "confidence"),
    [
        ("c = request.args['c']\nc = 'ls'\nos.system(c)", None),
        ("c = request.args['c']\nif x:\n  c = 'ls'\nos.system(c)", "high"),
        ("c = 'ls '\nc += request.form['d']\nos.system(c)", "high"),
        ("p = ['ls']\np.append(request.GET['d'])\nos.system(' '.join(p))", "high"),
        ("for c in ('ls', 'pwd'):\n  os.system(c)", None),
        ("c = 'ls'\nfor d in x:\n  os.system(c)\n  c = request.args[d]", "high"),
        ("os.system(x)", "medium"),
        ("subprocess.run(x, shell=False)", None),
        ("subprocess.run(request.args['c'].split())", "high"),
        ("db.execute(text(f'SELECT a FROM t WHERE b = {x}'))", "medium"),
        ("db.execute(select(User).where(User.id == request.args['i']))", None),
        ("q = 'SELECT a FROM t'\nq += ' WHERE b = ?'\ndb.execute(q, [x])", None),
        ("eval(x)  # nosec", "medium"),
    ],
)
def test_python_data_flow(body, confidence):
    write({"a.py": "import os\ndef f(x):\n  " + body.replace("\n", "\n  ")})
    findings = SecurityAuditToolSet().audit_sink_scan()["findings"]
    assert [f["confidence"] for f in findings] == ([confidence] if confidence else [])


@pytest.mark.parametrize(
    ("encoding", "newline"),
    [("utf-8-sig", "\r\n"), ("utf-16", "\r\n"), ("latin-1", "\r"), ("utf-8", "\n")],
)
def test_lines_are_right_in_any_encoding(encoding, newline):
    write({"a.py": newline.join(["# coding: latin-1", "# é\f", "eval(x)"]).encode(encoding)})
    [finding] = SecurityAuditToolSet().audit_sink_scan()["findings"]
    assert (finding["line"], finding["evidence"]) == (3, "eval(x)")


def test_what_is_left_out_and_what_is_admitted_to():
    flaw = f"eval(x)\nkey = '{SECRETS['AWS']}'\n"
    write({"outside/a.py": flaw, "repo/.gitignore": "build/\n.env\n", "repo/.env": flaw})
    write({"repo/build/a.py": flaw, "repo/node_modules/a.js": flaw, "repo/a.bin": "\0" + flaw})
    write({"repo/old.py": "print 'a'\neval(x)", "repo/big.py": "#" * 2_000_001})
    write({"repo/deep.py": "eval(" + "+".join("x" * 2000) + ")"})
    os.symlink("../outside", "repo/folder")
    os.symlink("../outside/a.py", "repo/link.py")
    sinks, secrets = audit("audit_sink_scan", "audit_secret_scan", workspace_root="repo")
    assert [f["file"] for f in secrets["findings"]] == [".env"]
    assert [f["file"] for f in sinks["findings"]] == ["old.py"]
    big, deep, old = sinks["not_fully_read"]
    assert ("big.py" in big, "deep.py" in deep) == (True, True)
    assert old == "old.py: cannot be parsed at line 1, so only searched by pattern"


@pytest.mark.parametrize(
    ("line", "confidence"),
    [
        ("app.secret_key = 'super-" + "secret-key'", "low"),
        ("key = 'AK" + "IA" + "EXAMPLE234567ABC'", "low"),
        ('{"apiKey": "' + SECRETS["RANDOM"] + '"}', "medium"),
        ("PASSWORD = 'password'", None),
        ("pad_token = 'padding'", None),
        ("password = read_password()", None),
    ],
)
def test_doubtful_secrets_have_a_low_confidence(line, confidence):
    write({"a.py": line})
    findings = SecurityAuditToolSet().audit_secret_scan()["findings"]
    assert [f["confidence"] for f in findings] == ([confidence] if confidence else [])


@settings(max_examples=50)
@given(st.text(max_size=250), st.text(max_size=20), st.sampled_from(["AWS", "GITHUB", "SLACK"]))
def test_a_token_is_masked_wherever_the_evidence_is_cut(before, after, kind):
    assert SECRETS[kind][4:9] not in evidence(f"{before} {SECRETS[kind]} {after}")


MANIFESTS = {
    "requirements/base.txt": "# web\n-r x.txt\nFlask[a]==2.0.1 \\\n  --hash=sha256:0\nrich>=1 # ui",
    "pyproject.toml": '[project]\ndependencies = ["click==8.*"]\n[dependency-groups]\nd=["ty==1"]',
    "uv.lock": '[[package]]\nname = "idna"\nversion = "3.7"',
    "Pipfile": '[packages]\nsix = "==1.16.0"',
    "package.json": '{"dependencies": {\n"lodash": "4.17.4",\n"vue": "^3.0.0"}}',
    "package-lock.json": '{"packages": {"": {}, "node_modules/@a/b": {"version": "1.0.0"}}}',
    "yarn.lock": '"@c/d@^1":\n  version "1.2.0"\n',
    "go.mod": "module a.test/m\nrequire (\n\tgolang.org/x/net v0.1.0 // indirect\n)\n",
    "Cargo.toml": '[dependencies]\nserde = { version = "1.0.1" }',
    "Gemfile.lock": "GEM\n  specs:\n    rack (2.0.1)\n      other (>= 1)\n",
    "pom.xml": "<project><dependency><groupId>g</groupId>\n<artifactId>art</artifactId>"
    "<version>2.1</version></dependency></project>",
    "broken/package.json": "{",
}


def test_the_dependency_inventory():
    write(MANIFESTS)
    [result] = audit("audit_dependency_inventory")
    assert {d["name"]: (d["version"], d["line"]) for d in result["dependencies"]} == {
        "Flask": ("2.0.1", 3),
        "rich": (None, 5),
        "click": (None, 2),
        "ty": ("1", 4),
        "idna": ("3.7", 2),
        "six": ("1.16.0", 2),
        "lodash": ("4.17.4", 2),
        "vue": (None, 3),
        "@a/b": ("1.0.0", 1),
        "@c/d": ("1.2.0", 1),
        "golang.org/x/net": ("0.1.0", 3),
        "serde": (None, 2),
        "rack": ("2.0.1", 3),
        "g:art": ("2.1", 2),
    }
    assert result["not_fully_read"][0].startswith("broken/package.json: not a valid manifest")


def test_osv_is_asked_only_with_include_external():
    def osv(request):
        if request.path == "/v1/query":
            advisory = {"id": "T-1", "summary": "Bad.", "database_specific": {"severity": "HIGH"}}
            return {"vulns": [advisory]}
        names = [query["package"]["name"] for query in request.json["queries"]]
        return {"results": [{"vulns": [{"id": "T-1"}]} if n == "lodash" else {} for n in names]}

    write(MANIFESTS)
    with serve(osv) as server:
        [absent, _] = audit("audit_dependency_audit", "audit_hotspots", osv_url=server.url)
        assert (absent["status"], server.requests) == ("error", [])
        [result] = audit("audit_dependency_audit", osv_url=server.url, include_external=True)
    [finding] = result["findings"]
    assert (finding["file"], finding["line"], finding["severity"]) == ("package.json", 2, "high")
    assert (finding["evidence"], result["checked"], result["unchecked"]) == ("T-1 Bad.", 10, 4)


def test_every_page_of_advisories_is_read_even_after_an_empty_one():
    minor = [{"id": f"T-{n}", "database_specific": {"severity": "LOW"}} for n in range(12)]
    grave = {"id": "T-99", "database_specific": {"severity": "CRITICAL"}}
    pages = {
        None: {"next_page_token": "b"},
        "b": {"vulns": minor, "next_page_token": "c"},
        "c": {"vulns": [grave]},
    }

    def osv(request):
        is_batch = "queries" in request.json
        return {"results": [pages[None]]} if is_batch else pages[request.json.get("page_token")]

    write({"requirements.txt": "a==1"})
    with serve(osv) as server:
        [result] = audit("audit_dependency_audit", osv_url=server.url, include_external=True)
    [finding] = result["findings"]
    assert (finding["severity"], finding["evidence"][:4]) == ("critical", "T-99")
    assert "(13)" in finding["title"]


def test_osv_is_asked_about_the_package_that_is_installed():
    nested = {"version": "npm:@x/b@2.0.0", "dependencies": {"c": {"version": "3.0.0"}}}
    installed = {"node_modules/old": {"name": "a", "version": "1.0.0"}, "web": {"version": "9.0.0"}}
    write(
        {
            "package-lock.json": json.dumps({"packages": installed}),
            "v1/package-lock.json": json.dumps({"dependencies": {"old": nested}}),
            "package.json": json.dumps({"dependencies": {"old": "npm:d@4.0.0"}}),
            "yarn.lock": '"old@npm:@x/e@^5":\n  version "5.0.0"\n'
            '"f@npm:^6.0.0, f@npm:^6.1":\n  version: 6.1.0\n',
            "Gemfile.lock": "GEM\n  specs:\n    g (7.0.0-x86_64-linux)\n",
            "Cargo.toml": '[dependencies]\nold = { package = "h", version = "=8.0.0" }',
        }
    )
    with serve(lambda request: {"results": [{}] * len(request.json["queries"])}) as server:
        audit("audit_dependency_audit", osv_url=server.url, include_external=True)
    asked = {f"{q['package']['name']} {q['version']}" for q in server.requests[0].json["queries"]}
    assert asked == {
        *("a 1.0.0", "@x/b 2.0.0", "c 3.0.0", "d 4.0.0"),
        *("@x/e 5.0.0", "f 6.1.0", "g 7.0.0", "h 8.0.0"),
    }


@pytest.mark.parametrize("reply", [Reply(status=500), Reply("<html>"), Reply({"results": []})])
def test_a_failing_database_is_never_a_clean_bill(reply):
    write({"requirements.txt": "a==1"})
    with serve(lambda request: reply) as server:
        [result] = audit("audit_dependency_audit", osv_url=server.url, include_external=True)
    assert result["status"] == "error"


def test_the_example_runs_without_a_model_and_says_so():
    example = Path(__file__).parents[2] / "examples/real/code_security_audit_agent.py"
    done = subprocess.run([sys.executable, example], capture_output=True, text=True, check=True)
    assert "scripted model" in done.stdout
    assert "critical app.py:11" in done.stdout
    assert "line 18: SQL is built from request data" in done.stdout
