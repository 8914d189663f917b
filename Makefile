PYTHON ?= python3
PROJECTS := pyproject.toml $(wildcard qitos-*/pyproject.toml)

# The tests start hundreds of Pythons, and each would compile every module that it imports.
unexport PYTHONDONTWRITEBYTECODE

.PHONY: demo test lint imports site

demo: .venv-demo/installed
	.venv-demo/bin/qitos demo

test: .venv/installed
	.venv/bin/python -m pytest -n 3 --dist loadgroup --no-loadscope-reorder --durations 15 $(ARGS)

lint: imports site
	.venv/bin/ruff check .
	.venv/bin/ruff format --check .
	.venv/bin/mypy

site: .venv/installed
	NO_MKDOCS_2_WARNING=1 .venv/bin/mkdocs build --strict

# import-linter reads one folder for a package, and qitos is spread over five.
imports: .venv/installed
	all=$$(mktemp -d) && trap 'rm -r $$all' EXIT && \
	for source in qitos-*/src/qitos; do cp -R $$source $$all; done && \
	cp -R examples $$all/qitos/examples && cp -R plugins-template $$all/qitos/template && \
	find $$all -type d -exec touch {}/__init__.py \; && \
	PYTHONPATH=$$all .venv/bin/lint-imports --no-cache --no-logo

.venv-demo/installed: $(PROJECTS)
	$(PYTHON) -m venv .venv-demo
	.venv-demo/bin/pip install --quiet uv
	UV_PROJECT_ENVIRONMENT=.venv-demo .venv-demo/bin/uv sync --quiet --inexact --no-dev --python .venv-demo/bin/python
	touch $@

.venv/installed: $(PROJECTS)
	$(PYTHON) -m venv .venv
	.venv/bin/pip install --quiet uv
	.venv/bin/uv sync --quiet --inexact --all-extras --python .venv/bin/python
	touch $@
