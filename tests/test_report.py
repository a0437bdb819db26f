import csv
import json
import shutil
from xml.etree import ElementTree

import pytest
from playwright.sync_api import sync_playwright

import doomq
from doomq.recipe.loading import load_recipe
from doomq.report import figures
from doomq.report.findings import findings
from doomq.report.page import write_report
from doomq.report.results import Result, read_results
from doomq.report.scores import run_score, smooth
from doomq.store.folder import RunFolder

HOSTILE = '=cmd|<script>document.title="hacked"</script> $x^$'


def made_up_run(path, scenario, recipe, seed, score, tests=(), **settings):
    folder = RunFolder(path)
    path.mkdir(parents=True)
    folder.write_recipe(load_recipe(recipe, scenario, settings))
    moments = dict.fromkeys(["return", "kills", "mean_health"], float(score))
    result = {"episodes": [], "mean": moments, "std": dict.fromkeys(moments, 1.0)}
    info = {"format": 1, "seed": seed, "scenario": {"name": scenario}, "status": "finished", "eval": result}
    folder.write_info(
        info | {"steps": 9, "updates": 9, "seconds": 9.0, "tests": {str(t): result | {"options": t} for t in tests}}
    )
    rows = [{"kind": "test", "steps": n, "seconds": n, "mean": moments} for n in range(1, 6)]
    folder.metrics.write_text("".join(json.dumps(row) + "\n" for row in rows) + '{"kind": "te')
    return folder


@pytest.fixture
def open_page():
    chromium = shutil.which("chromium") or shutil.which("chromium-browser") or shutil.which("google-chrome")
    if not chromium:
        pytest.skip("Chromium is not installed")
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=chromium)

        def open_page(file, width=1200):
            page, trouble = browser.new_page(offline=True, viewport={"width": width, "height": 800}), []
            page.on("console", lambda message: trouble.append(message.text))
            page.on("requestfailed", lambda request: trouble.append(request.url[:80]))
            page.goto(file.as_uri())
            return page, trouble

        yield open_page


def read_csv(path):
    with path.open(encoding="utf-8-sig", newline="") as file:
        return list(csv.DictReader(file))


def test_statistics():
    assert smooth([10, 0, 0]) == pytest.approx([10, 8, 6.4])
    assert run_score([0] * 18 + [10, 10]) == pytest.approx((2 + 3.6) / 2)


def test_a_reduced_run_does_not_displace_a_full_one_from_aitchisons_table(tmp_path):
    made_up_run(tmp_path / "full", "health_gathering_supreme", "aitchison", 0, 20)
    made_up_run(tmp_path / "small", "health_gathering_supreme", "aitchison", 0, 30, dense=128)
    write_report([tmp_path], tmp_path / "page.html")
    rows = read_csv(tmp_path / "page-files/aitchison-table-2.csv")
    assert [(row["size"], round(float(row["run score"]))) for row in rows] == [("full", 20), ("reduced", 30)]


def test_both_tables_2_stand_beside_the_published_figures(tmp_path):
    for seed in range(2):
        for ratio, rate, score in [("1:4", 1e-4, 20), ("1:4", 4e-4, 30), ("4:1", 1e-4, 50), ("4:1", 4e-4, 10)]:
            path = tmp_path / f"{score}-{seed}"
            made_up_run(
                path, "health_gathering_supreme", "aitchison", seed, score + 2 * seed, ratio=ratio, learning_rate=rate
            )
    made_up_run(
        tmp_path / "c", "health_gathering", "c51m", 0, 7, [{"tics": 10_000, "dropout": True, "epsilon": None}], batch=8
    )
    write_report([tmp_path], tmp_path / "page.html")
    rows = read_csv(tmp_path / "page-files/aitchison-table-2.csv")
    assert [(r["ratio"], r["best rate"], float(r["run score"]), r["published score"]) for r in rows] == [
        ("'4:1", "0.0001", pytest.approx(51), "42"),
        ("'1:4", "0.0004", pytest.approx(31), "38"),
    ]
    rows = read_csv(tmp_path / "page-files/akimov-table-2.csv")
    assert [(r["agent"], r["size"], r["published mean"]) for r in rows] == [
        ("C51M", "reduced", "1451.7"),
        ("C51Md", "reduced", "4138.4"),
    ]
    assert "n=2" in (tmp_path / "page-files/health_gathering_supreme-heat-map.svg").read_text()


def test_a_stored_name_with_a_control_character_still_gives_xml(tmp_path):
    write_report([made_up_run(tmp_path / "run", "basic", "fast", 0, 0, name="a\x01b").path], tmp_path / "page.html")
    assert "a b (seeds: 1)" in "".join(
        ElementTree.parse(tmp_path / "page-files/basic-tests-by-steps.svg").getroot().itertext()
    )


def test_a_run_without_tests_still_has_a_curve_against_time(tmp_path):
    folder = made_up_run(tmp_path / "run", "basic", "fast", 0, 0)
    rows = [{"kind": "episode", "steps": steps, "return": steps / 10} for steps in [50] * 8 + [150] * 8]
    rows += [{"kind": "progress", "steps": n, "updates": n, "seconds": s, "loss": 1} for n, s in [(100, 2), (200, 10)]]
    folder.metrics.write_text("".join(json.dumps(row) + "\n" for row in rows))
    (run,), _ = read_results([folder.path])
    assert figures._episodes_by_time(run, "return") == ([1, 6], [5, 15])
    write_report([folder.path], tmp_path / "page.html")
    assert "seconds" in (tmp_path / "page-files/basic-training-return-by-time.svg").read_text()


def test_the_page_works_offline_in_chromium_and_names_stay_text(small_run, open_page, tmp_path):
    made_up_run(tmp_path / "runs/=1+1", "basic", "fast", 0, -5, name=HOSTILE)
    made_up_run(tmp_path / "runs/live", "basic", "fast", 1, 0).update_info(status="running", eval=None)
    made_up_run(tmp_path / "runs/broken", "basic", "fast", 0, 0).write_info({})
    write_report([tmp_path / "runs", small_run.run], tmp_path / "page.html")
    summary = read_csv(tmp_path / "page-files/summary.csv")[0]
    assert (summary["agent"], summary["mean"]) == (f"'{HOSTILE}", "-5.0")
    assert read_csv(tmp_path / "page-files/runs.csv")[0]["run"] == "'=1+1"
    shutil.rmtree(tmp_path / "page-files")

    page, trouble = open_page(tmp_path / "page.html")
    assert HOSTILE in page.inner_text("#summary") and page.title() != "hacked"
    assert "1 running" in page.inner_text("body") and "run.json is damaged" in page.inner_text(".problem")
    widths = page.eval_on_selector_all("img", "images => images.map(image => image.naturalWidth)")
    assert len(widths) == 10 and all(widths)
    assert (
        page.evaluate("async () => { const v = document.querySelector('video'); await v.play(); return v.videoHeight }")
        == 240
    )
    assert not trouble


@pytest.mark.parametrize("count", [1, 200])
def test_the_page_fits_a_phone_and_a_desk_and_says_whether_it_is_learning(small_run, open_page, tmp_path, count):
    seen = RunFolder(small_run.run).info()["diagnosis"]
    for run in range(count):
        folder = made_up_run(tmp_path / f"runs/{run}", "basic", "fast", run % 4, 80 + run % 7, batch=1 + run // 4)
        folder.update_info(diagnosis=seen, eval=folder.info()["eval"] | {"episodes": [{}]})
    write_report([tmp_path / "runs"], tmp_path / "page.html")
    for width in (360, 1600):
        page, trouble = open_page(tmp_path / "page.html", width)
        assert page.evaluate("document.documentElement.scrollWidth") <= width and not trouble
        assert page.text_content("#diagnoses").count("where random play has") == count
        assert page.locator("#comparison tbody tr").count() == (50 if count > 1 else 0)
    assert "random play" in (tmp_path / "page-files/basic-tests-by-steps.svg").read_text()


WELL = {
    "random": {"episodes": 12, "mean": {"return": 0}, "std": {"return": 3}},
    "predicted": [1, 2],
    "followed": [1, 3],
    "steps": 10,
    "terms": {"scenario": 1, "HEALTH": 1},
    "choices": {"wait": 5, "attack": 5},
}


@pytest.mark.parametrize(
    ("score", "tests", "changes", "sentences"),
    [
        (50, [9, 40, 50], {}, ["is better than random"]),
        (
            1,
            [],
            {},
            ["not clearly better than random play: return 1 over 30 episodes, where random play has 0 over 12"],
        ),
        (1, [], {"random": WELL["random"] | {"episodes": 3}}, ["not clearly better", "So few episodes"]),
        (-4, [], {}, ["is worse than random play", "likely cause is its teacher or hints"]),
        (10, [50, 60, 10], {}, ["is better than random", "better earlier, at about 55"]),
        (1, [], {"choices": {"wait": 10}}, ["not clearly", "“wait” in 100%"]),
        (1, [], {"terms": {"scenario": 1, "HEALTH": 9}}, ["not clearly", "“HEALTH” is 90%"]),
        (0, [], {"terms": {"scenario": 0}}, ["not clearly", "Nothing paid"]),
        (50, [], {"predicted": [30, 50]}, ["is better than random", "expects returns of 40, and 2 follow"]),
    ],
)
def test_what_looks_wrong_gets_a_sentence(score, tests, changes, sentences):
    final = {"episodes": [{}] * 30, "mean": {"return": score}, "std": {"return": 0}}
    info = {"measure": "return", "updates": 1, "eval": final, "diagnosis": WELL | changes}
    info["aids"] = ["teacher", "hints", "curriculum"]
    found = list(findings(Result(None, info, {}, {}, {"test": [{"mean": {"return": t}} for t in tests]}, False)))
    assert all(words in sentence for words, sentence in zip(sentences, found, strict=True))


def test_a_studys_verdict_comes_first_and_whole_and_each_figure_stands_alone(open_page, tmp_path):
    cells, long = {}, "code/self_predictive_representations.py:EncoderWithAnAveragedCopy"
    for cell, settings in enumerate([{}, {"encoder": long}, {"encoder": long, "discount": 0.8}]):
        for seed, kills in enumerate([0, 1, 4]):
            name = f"run{cell}-seed{seed}"
            run = made_up_run(tmp_path / "s" / name, "defend_the_center", "fast", seed, kills + 20 * cell, **settings)
            trial = {"name": "aiming", "score": 9.5, "random": 1.0, "episodes": 12, "kept": bool(seed)}
            run.update_info(aids=["teacher"] * bool(seed) * bool(cell), teacher=trial if cell else None)
            cells[name] = {"scenario": "defend_the_center", **settings}
    labels = {name: "SPR, short horizon" for name in cells if name.startswith("run2")}
    (tmp_path / "s/study.json").write_text(json.dumps({"cells": cells, "labels": labels}))
    write_report([tmp_path / "s"], tmp_path / "page.html")

    rows = {row["agent"]: row for row in read_csv(tmp_path / "page-files/summary.csv")}
    assert {agent: row["aids"] for agent, row in rows.items() if "#" not in agent and "encoder E" not in agent} == {
        "fast, encoder default, discount 0.9": "none",
        "SPR, short horizon": "teacher (2 of 3 seeds)",
    }
    assert min(float(row["95% low"]) for row in rows.values()) == 0
    page, _ = open_page(tmp_path / "page.html", 1300)
    assert page.locator("h2").first.inner_text() == "Did it help?" and "better" in page.inner_text("#comparison")
    assert not any(page.eval_on_selector_all(".scroll", "all => all.map(e => e.scrollWidth > e.clientWidth)"))
    assert page.inner_text("#teachers tbody").count("sent away") == 2 and "9.5" in page.inner_text("#teachers")
    captions = page.locator("figcaption").all_inner_texts()
    assert len(captions) == 4 and all("kills" in caption and "band" in caption for caption in captions)
    assert all("Poly" in file.read_text() for file in (tmp_path / "page-files").glob("*.svg"))
    runs = doomq.table(tmp_path / "s")
    assert [(run["aids"], run["teacher_kept"]) for run in runs[2:5]] == [
        ("none", None),
        ("none", False),
        ("teacher", True),
    ]


def test_the_report_follows_a_game_variable_as_the_measure(tmp_path):
    folder = made_up_run(tmp_path / "run", "basic", "fast", 0, 0, frame_skip=4)
    moments = folder.info()["eval"]["mean"] | {"ITEMCOUNT": 7.0}
    folder.update_info(measure="ITEMCOUNT")
    with pytest.raises(doomq.InputError, match="lack its measure"):
        doomq.table(folder.path)
    folder.update_info(eval={"episodes": [], "mean": moments, "std": moments})
    rows = [
        {"kind": "episode", "steps": 5, "tics": 17, **moments},
        {"kind": "test", "steps": 5, "seconds": 1, "mean": moments},
    ]
    folder.metrics.write_text("".join(json.dumps(row) + "\n" for row in rows))
    write_report([folder.path], tmp_path / "page.html")
    assert [(row["measure"], row["mean"]) for row in read_csv(tmp_path / "page-files/summary.csv")] == [
        ("ITEMCOUNT", "7.0")
    ]
    for name in ("tests-by-steps", "training-ITEMCOUNT"):
        assert "ITEMCOUNT" in (tmp_path / f"page-files/basic-{name}.svg").read_text()
    assert figures._tics_at(read_results([folder.path])[0][0], 5) == 17


def test_a_run_that_was_killed_is_not_said_to_be_running(tmp_path):
    folder = made_up_run(tmp_path / "run", "basic", "fast", 0, 0)
    folder.update_info(status="running", eval=None)
    with folder.locked():
        assert doomq.table(folder.path)[0]["status"] == "running"
    (folder.path / ".lock").touch()
    assert doomq.table(folder.path)[0]["status"] == "interrupted"
