"""The written report: in a browser, in LaTeX, and in MLflow."""

import random
import shutil
import subprocess

import pandas as pd
import pytest

import fairsweep
from fairsweep.display.latex import escape
from fairsweep.store.workspace import Workspace
from fairsweep.tracking.attachments import attach_report
from fairsweep.tracking.client import open_client

needs_latex = pytest.mark.skipif(not shutil.which("pdflatex"), reason="pdflatex is not installed")


def compile_latex(file):
    command = ["pdflatex", "-interaction=nonstopmode", "-halt-on-error", "-no-shell-escape"]
    done = subprocess.run([*command, file.name], cwd=file.parent, capture_output=True)
    assert done.returncode == 0, done.stdout.decode(errors="replace")[-2000:]
    return done.stdout.decode(errors="replace")


def test_the_page_opens_alone_without_an_error_or_a_request(written, swept, tmp_path):
    playwright = pytest.importorskip("playwright.sync_api")
    chromium = next(filter(None, map(shutil.which, ("chromium", "chromium-browser"))), None)
    if not chromium:
        pytest.skip("Chromium is not installed")
    alone = shutil.copy(written.page, tmp_path)
    errors, requests = [], []
    with playwright.sync_playwright() as driver:
        browser = driver.chromium.launch(executable_path=chromium)
        page = browser.new_page(viewport={"width": 1280, "height": 720})
        page.on("console", lambda message: errors.append(message.text))
        page.on("pageerror", errors.append)
        page.on("request", lambda request: requests.append(request.url))
        page.goto(f"file://{alone}", timeout=120_000)
        bottoms = page.eval_on_selector_all(
            ".card", "cards => cards.map(card => card.getBoundingClientRect().bottom)"
        )
        widths = page.eval_on_selector_all("img", "all => all.map(each => each.naturalWidth)")
        text = page.inner_text("body")
        scrolls_sideways = page.evaluate("document.documentElement.scrollWidth > innerWidth")
        browser.close()
    assert errors == []
    assert [url for url in requests if not url.startswith("data:")] == [f"file://{alone}"]
    assert len(bottoms) == 4 and max(bottoms) < 720
    assert len(widths) == len(list(written.folder.glob("figures/*.png"))) and min(widths) > 0
    assert not scrolls_sideways
    assert swept.variant in text and "Synthetic data" in text


def test_the_axes_pick_the_sections_and_each_has_its_files(written):
    absent = {"decoupling", "maps"}
    assert len(written.sections) == 10 and not absent & written.sections.keys()
    for stem in (stem for stems in written.sections.values() for stem in stems):
        suffixes = {file.suffix for file in written.folder.glob(f"*/{stem}.*")}
        assert suffixes in ({".pdf", ".png", ".csv"}, {".tex", ".csv"})


def test_a_head_scope_report_needs_neither_torch_nor_ray(written):
    assert "matplotlib" in written.imported
    assert not {"torch", "ray", "umap"} & written.imported


def test_a_name_stays_text_in_csv(written, swept):
    table = pd.read_csv(written.folder / "tables" / f"{written.sections['methods'][0]}.csv")
    assert any(label.startswith(f"'{swept.variant}") for label in table["Method"])


@needs_latex
def test_the_appendix_compiles_and_fits_its_pages(written, tmp_path):
    folder = shutil.copytree(written.folder, tmp_path / "report")
    log = compile_latex(folder / "appendix.tex")
    assert "Float too large" not in log
    table = (folder / "tables" / f"{written.sections['methods'][0]}.tex").read_text()
    assert r"ff++\_50\% (intra{-}domain)" in table


@needs_latex
def test_tables_and_any_text_compile_with_booktabs_alone(written, tmp_path):
    rng = random.Random(0)
    alphabet = [*map(chr, range(256)), *"λεα×±†‡°–−→中😀čő\u0301\u2028", r"\input{x}", "^^5c"]
    texts = ["".join(rng.choices(alphabet, k=8)) for _ in range(300)]
    rows = "\n".join(f"{escape(text)} \\\\" for text in ["a", "[1em]", "*", *texts])
    tables = "\n\n".join(file.read_text() for file in written.folder.glob("tables/*.tex"))
    body = f"\\begin{{tabular}}{{l}}{rows}\\end{{tabular}}\n\n{tables}"
    file = tmp_path / "all.tex"
    file.write_text(
        f"\\documentclass{{article}}\\usepackage{{booktabs}}\\begin{{document}}{body}\\end{{document}}"
    )
    compile_latex(file)


def test_mlflow_keeps_one_report_beside_the_runs(written, swept):
    workspace = Workspace(swept.workspace)
    client = open_client(workspace)
    experiment = client.get_experiment_by_name(swept.name).experiment_id

    def attached():
        runs = client.search_runs([experiment])
        (run,) = (run for run in runs if "fairsweep.run" not in run.data.tags)
        assert (
            sum(r.data.tags.get("kind") != "base" for r in runs)
            == len(swept.results.record.runs) + 1
        )
        assert not run.data.params and not run.data.metrics
        (file,) = (swept.workspace / "artifacts" / run.info.run_id).rglob("*.html")
        return file.read_text()

    assert written.answers[0]["detail"] in attached()
    assert attach_report(workspace, [swept.name], "later") is None
    assert attached() == "later"


def test_a_fault_of_mlflow_is_returned(swept, tmp_path, monkeypatch):
    monkeypatch.setenv("MLFLOW_TRACKING_URI", "unknown://user:secret@place")
    fault = attach_report(Workspace(tmp_path), [swept.name], "page")
    assert fault and "secret" not in fault


def test_one_run_with_faces(swept, launch_here, tmp_path, tidy_figures, monkeypatch):
    attached = []
    monkeypatch.setattr("fairsweep.api.reporting.attach_report", lambda *a: attached.append(a[2]))
    overrides = {"model.image_size": 64, "train.epochs": 1}
    sweep = tmp_path / "one.yaml"
    sweep.write_text("set: {datasets.studio.scale: 0.05}")
    config, workspace = swept.file.parent / "tiny.yaml", tmp_path / "workspace"
    launch_here(sweep, config=config, overrides=overrides, workspace=workspace)
    done = fairsweep.report(out=tmp_path / "out", images=True, workspace=workspace)
    assert "stability" not in done.sections and "axes" not in done.sections
    assert done.answers[2][1] == "There is no gain"
    faces = [*done.sections["maps"], "damage-samples"]
    for name in faces:
        assert f'id="{name}"' in done.page.read_text()
        assert f'id="{name}"' not in attached[0]
    assert attached[0].count("<img") == done.page.read_text().count("<img") - len(faces)
