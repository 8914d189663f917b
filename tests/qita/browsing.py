from click.testing import CliRunner
from playwright.sync_api import expect

from qitos.qita.cli import main

expect.set_options(timeout=20_000)


def step(page, number):
    return page.locator(f".step[data-step='{number}']")


def clipboard(page):
    expect(page.locator("#toast")).to_have_text("Copied.")
    return page.evaluate("navigator.clipboard.readText()")


def exported(run_dir, tmp_path):
    file = tmp_path / "run.html"
    result = CliRunner().invoke(main, ["export", "--run", str(run_dir), "--html", str(file)])
    assert result.exit_code == 0, result.output
    return file.as_uri()


def assert_fits(page):
    assert page.evaluate("document.documentElement.scrollWidth <= innerWidth")
