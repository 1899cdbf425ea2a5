import json
import subprocess
import sys
from pathlib import Path

import pytest

from tests.reports.made import save
from threadproof.errors import InputError
from threadproof.reports.recording import recording
from threadproof.reports.results import Check, Results
from threadproof.reports.saved import merge, read

PASSED, FAILED = Check(clause="c", outcome="pass"), Check(clause="c", outcome="fail")


def merged(*paths):
    results = Results()
    merge([read(path) for path in paths], into=results)
    return results


def test_earlier_results_are_kept(tmp_path):
    save(tmp_path, checks=[FAILED])
    before = {file: file.read_bytes() for file in tmp_path.iterdir()}
    with pytest.raises(InputError, match="already holds results"):
        save(tmp_path, checks=[PASSED])
    assert {file: file.read_bytes() for file in tmp_path.iterdir()} == before


def test_each_run_gets_a_new_folder_and_an_empty_one_is_removed(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    with recording("check", None) as first, recording("check", None) as second:
        assert first.folder != second.folder
        assert first.folder.parent == Path("threadproof-results")
    with pytest.raises(KeyboardInterrupt), recording("check", tmp_path / "a" / "b"):
        raise KeyboardInterrupt
    assert list(tmp_path.iterdir()) == []


def test_a_file_is_no_folder(tmp_path):
    (tmp_path / "file").touch()
    with pytest.raises(InputError, match="Can't keep results"):
        save(tmp_path / "file")


def test_the_worst_run_leads_and_each_keeps_its_column(tmp_path):
    save(tmp_path / "old", checks=[PASSED])
    save(tmp_path / "new", checks=[FAILED])
    results = merged(tmp_path / "old", tmp_path / "new" / "results.json")
    assert (results.verdict.exit_code, results.verdict.reason) == (
        1,
        "new: 1 MUST clause failed: c.",
    )
    assert [(c.target, c.outcome) for c in results.checks] == [
        ("a [old]", "pass"),
        ("a [new]", "fail"),
    ]


def test_one_target_at_two_rates_stays_one_target(tmp_path):
    for rate in (10, 20):
        save(tmp_path / str(rate), "load", latencies=[1, 2], rate=rate)
    results = merged(tmp_path / "10", tmp_path / "20")
    assert [(m.target, m.rate) for m in results.measurements] == [("a", 10), ("a", 20)]
    assert not any("not comparable" in notice for notice in results.notices)


def test_other_machines_and_loads_are_not_comparable(tmp_path):
    save(tmp_path / "here", "load", latencies=[1, 2], rate=10)
    _, there = save(tmp_path / "there", "load", latencies=[1, 2], rate=20, target="b")
    there["run"]["environment"]["machine"]["cores"] = "999"
    (tmp_path / "there.json").write_text(json.dumps(there))
    cores, loads, _ = merged(tmp_path / "here", tmp_path / "there.json").notices
    assert "not comparable" in cores and "999" in cores
    assert "not comparable" in loads and "10/s and 20/s" in loads


def test_the_least_that_format_1_promises_is_enough(tmp_path):
    measurement = {"scenario": "create", "metric": "create", "p50_ms": 1, "p99_ms": 2}
    least = {
        "format": 1,
        "checks": [{"clause": "c", "outcome": "pass", "from_a_later_version": 1}],
        "measurements": [measurement | {"per_second": 3, "errors": 0}],
    }
    (tmp_path / "results.json").write_text(json.dumps(least), encoding="utf-8-sig")
    with recording("report", tmp_path / "out") as run:
        merge([read(tmp_path)], into=run.results)
        assert run.finish() == 0


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (None, "Can't read"),
        ('{"format": 2}', "in format 2, and this Threadproof reads format 1"),
        ('{"format": 1, "checks": [{"clause": "c"}]}', r"damaged at checks\.0\.outcome"),
        ('{"format": 1, "chec', "not JSON"),
        ("[]", "neither"),
        ('{"machine_info": {}}', "not as pytest-benchmark writes it"),
    ],
)
def test_an_unreadable_run_is_explained(tmp_path, text, message):
    if text:
        (tmp_path / "results.json").write_text(text)
    with pytest.raises(InputError, match=message):
        read(tmp_path)


def test_report_shows_real_microbenchmarks_beside_a_run(tmp_path):
    (tmp_path / "test_it.py").write_text("def test_sorting(benchmark): benchmark(sorted, [2, 1])")
    options = "-p pytest_benchmark.plugin --disable-plugin-autoload --benchmark-max-time=0.01"
    pytest_command = [sys.executable, "-m", "pytest", *options.split(), "--benchmark-json=b.json"]
    subprocess.run(pytest_command, cwd=tmp_path, check=True)
    save(tmp_path / "run", checks=[FAILED])
    command = [sys.executable, "-m", "threadproof", "report", "b.json", "run", "--out", "out"]
    done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)
    assert done.returncode == 1, done.stderr
    for text in (done.stdout, (tmp_path / "out" / "report.html").read_text()):
        assert "test_sorting" in text
