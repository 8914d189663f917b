"""A SWE-bench instance of our own: a shell library whose sum is wrong, in an image with git."""

import subprocess
import tempfile
from pathlib import Path

from support.images import programs_image

IMAGE = "localhost/qitos-test-swe:1"

# As in some real images, the repository has a change that was never committed.
_DOCKERFILE = r"""
FROM {base}
WORKDIR /testbed
RUN mkdir -p /etc /root && echo root:x:0:0::/root:/bin/sh >/etc/passwd && \
    echo 'export ACTIVATED=yes' >/root/.bashrc && \
    echo 'add() {{ echo $(($1 - $2)); }}' >calc.sh && echo 'build/' >.gitignore && \
    echo old >notes && git init -q && git add -A && \
    git -c user.name=a -c user.email=a@example.com commit -qm start && echo new >notes
"""
_GOLD = """\
diff --git a/calc.sh b/calc.sh
--- a/calc.sh
+++ b/calc.sh
@@ -1 +1 @@
-add() { echo $(($1 - $2)); }
+add() { echo $(($1 + $2)); }
"""
_EVAL_SCRIPT = """\
#!/bin/bash
set -uxo pipefail
cd /testbed
cat >test.sh <<'END'
. ./calc.sh
check() { [ "$2" = "$3" ] && echo "PASSED test.sh::$1" || { echo "FAILED test.sh::$1"; bad=1; }; }
check sum "$(add 2 3)" 5
check zero "$(add 2 0)" 2
exit ${bad:-0}
END
: '>>>>> Start Test Output'
bash test.sh
: '>>>>> End Test Output'
rm test.sh
"""


def instance(**changes):
    return {
        "instance_id": "ours__calc-1",
        "repo": "ours/calc",
        "version": "1.0",
        "problem_statement": "add 2 3 gives -1.",
        "hints_text": "Look at the minus sign.",
        "patch": _GOLD,
        "FAIL_TO_PASS": '["test.sh::sum"]',
        "PASS_TO_PASS": '["test.sh::zero"]',
        "image": IMAGE,
        "eval_script": _EVAL_SCRIPT,
        "log_parser": "parse_log_pytest",
        "eval_type": "pass_and_fail",
    } | changes


def build_image():
    base = programs_image("localhost/qitos-test-git:1", "bash", "git")
    if subprocess.run(["podman", "image", "exists", IMAGE]).returncode != 0:
        with tempfile.TemporaryDirectory() as context:
            Path(context, "Dockerfile").write_text(_DOCKERFILE.format(base=base))
            limits = ["--ulimit=nofile=1024:1024", "--ulimit=nproc=1024:1024"]
            options = ["--pull=never", "--network=none", *limits, "--tag", IMAGE]
            subprocess.run(["podman", "build", *options, context], check=True, capture_output=True)
