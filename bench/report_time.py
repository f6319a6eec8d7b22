"""What the report adds to a run, with its imports: python bench/report_time.py RUN DATA. The target is 2 s."""

import json
import sys
import tempfile
import time
from pathlib import Path

import foveal
from foveal import evaluation
from foveal.data import formats

run, dataset = Path(sys.argv[1]), formats.read(sys.argv[2])
model, metrics = foveal.load(run), json.loads((run / "metrics.json").read_text())
tally = evaluation.evaluate(model, dataset, evaluation.scored_splits(dataset))  # a run does this anyway

with tempfile.TemporaryDirectory() as folder:
    start, page = time.perf_counter(), Path(folder, "report.html")
    from foveal.report.model_report import Subject, write_report

    write_report(Subject(model, run, dataset, "test", tally, metrics), page)
    print(f"{time.perf_counter() - start:.2f} s, {page.stat().st_size / 1000:,.0f} kB")
