"""The `foveal` command. Each command imports what it needs when it runs, so that the others start quickly."""

import csv
import errno
import os
import sys
from collections.abc import Callable
from pathlib import Path
from typing import Any

import click

import foveal
from foveal import extras
from foveal.cli.printing import (
    class_table,
    echo,
    echo_json,
    headline,
    int8_table,
    model_table,
    offset_table,
    survey_text,
)
from foveal.errors import FovealError
from foveal.saving import MODEL_FILE, REPORT_FILE, unused_path


class _Commands(click.Group):
    def invoke(self, ctx: click.Context) -> Any:
        try:
            return super().invoke(ctx)
        except FovealError as error:
            echo(f"Error: {error}", err=True)
        except OSError as error:
            if error.errno == errno.EPIPE:
                raise  # click ends quietly when the reader of a pipe has gone
            echo(f"Error: {error.filename}: {error.strerror}" if error.filename else f"Error: {error}", err=True)
        except MemoryError:
            echo("Error: out of memory; use fewer or smaller samples, or a smaller batch_size", err=True)
        raise SystemExit(1)


def _split_names(_context: click.Context, _option: click.Parameter, text: str | None) -> list[str] | None:
    return None if text is None else [name for name in next(csv.reader([text], skipinitialspace=True), []) if name]


_crop_option = click.option("--crop", is_flag=True, help="GTSRB: crop each picture to its sign's box.")


def _classes_option[F: Callable[..., Any]](purpose: str) -> Callable[[F], F]:
    return click.option("--classes", metavar="A,B", callback=_split_names, help=purpose)


_device_option = click.option("--device", metavar="D", help="cpu, cuda or cuda:N.  [default: cuda with the gpu extra]")

_MESH_OPTIONS = {
    "max_distance": "Meshes: how far along the ground to look.",
    "intersections": "Meshes: nodes across one object, in place of the model's own number.",
    "scale": "A seeker's model.yaml: the object widths that an output of 1 stands for.",
}


def _mesh_options(command: Any) -> Any:
    for name, purpose in reversed(_MESH_OPTIONS.items()):
        command = click.option(f"--{name.replace('_', '-')}", type=float, metavar="X", help=purpose)(command)
    return command


def _load_options(options: dict[str, Any]) -> dict[str, Any]:
    """Takes out the options that are for loading a model, and gives those that were set."""
    return {name: value for name in (*_MESH_OPTIONS, "device") if (value := options.pop(name, None)) is not None}


@click.group(cls=_Commands, context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 110})
@click.version_option(foveal.__version__, prog_name="foveal")
def main() -> None:
    """Train a small visual recogniser, and ship it as one ONNX file.

    MODEL is a run folder, an .onnx file, a Visual Mesh model.yaml, or one of the shipped models: signs and doodles.

    \b
    Example:
      foveal predict signs photo.jpg
      foveal train my-pictures --out runs/mine
      foveal predict runs/mine photo.jpg
    """


@main.command()
@click.argument("data")
@click.option("--out", metavar="RUN", help="The run folder.  [default: a new one under runs/]")
@click.option("--test", metavar="DATA", help="Score the finished model on this.")
@click.option("--model", metavar="NAME", help="One of foveal models.  [default: one that suits the data]")
@click.option("--effort", type=click.Choice(["quick", "standard", "best"]), help="Trades time for accuracy.")
@click.option("--epochs", type=click.IntRange(1), metavar="N", help="Passes over the data.")
@click.option("--from", "from_", metavar="MODEL", help="Fine-tune this run, or signs or doodles.")
@_classes_option("Train on these classes only.")
@click.option("--group", metavar="PATTERN", help="File names that this regular expression matches alike share a split.")
@click.option("--per-class", type=click.IntRange(1), metavar="N", help="Use only the first N samples of each class.")
@click.option("--recognized-only", is_flag=True, help="Use only the drawings that Quick, Draw! recognised.")
@_crop_option
@click.option("--kind", type=click.Choice(["picture", "sketch"]), help="What pictures show.  [default: by their look]")
@click.option("--config", metavar="FILE", help="Settings in YAML, as in a run's config.yaml.")
@click.option("--seed", type=click.IntRange(0), metavar="N", help="The same seed gives the same model.  [default: 0]")
@click.option("--device", metavar="D", help="cpu, cuda or cuda:N.  [default: cuda if there is one]")
@click.option("--resume", is_flag=True, help="Go on with the interrupted run in --out.")
@click.option("--overwrite", is_flag=True, help="Replace the run in --out.")
@click.option("--tensorboard", is_flag=True, help="Log the learning curve under RUN/tensorboard.")
def train(data: str, **options: Any) -> None:
    """Train a model on a folder, file or archive, export it and score it.

    \b
    Example:
      foveal train gtsrb --out runs/signs
    """
    if "OMP_WAIT_POLICY" not in os.environ:
        # Read as torch loads. Its idle threads would otherwise spin for milliseconds, on cores that the kernels need.
        os.environ.setdefault("GOMP_SPINCOUNT", "10000")
    run = foveal.train(data, **options)
    if run.model is None:  # under torchrun, the first process speaks for all
        return
    for split in ("validation", "test"):
        if split in run.metrics:
            echo(f"{split}: {headline(run.metrics[split])}")
    echo(f"model: {run.path / MODEL_FILE}")
    echo(f"report: {run.path / REPORT_FILE}")


@main.command("eval")
@click.argument("model")
@click.argument("data")
@_classes_option("Score the samples of these classes only.")
@_crop_option
@click.option("--config", metavar="FILE", help="Meshes: the config.yaml that describes DATA.")
@click.option("--report", metavar="FILE", help="Also write a report, as one .html file.")
@click.option("--curves", metavar="FOLDER", help="Meshes: write each class's curves there, as PNG and CSV.")
@_device_option
@_mesh_options
@click.option("--json", "as_json", is_flag=True, help="Print one JSON object.")
def evaluate(model: str, data: str, as_json: bool, **options: Any) -> None:
    """Score MODEL on the test split of DATA, or on all of it if it has none.

    \b
    Example:
      foveal eval runs/signs gtsrb
    """
    loading = _load_options(options)
    scores = foveal.evaluate(model, data, **options, **loading)
    if as_json:
        echo_json(scores)
    else:
        table = class_table(scores["per_class"]) if "per_class" in scores else offset_table(scores["offsets"])
        echo(f"{table}\n\n{headline(scores)}")


@main.command()
@click.argument("model")
@click.argument("inputs", metavar="INPUT...", nargs=-1, required=True)
@click.option("--top", type=click.IntRange(1), default=1, metavar="K", help="Show the K most probable classes.")
@_classes_option("Choose among these classes only.")
@click.option("--save", metavar="FOLDER", help="Save each sample there as a picture, with its top five as bars.")
@click.option("--lens", metavar="FILE", help="Meshes: the lens file.  [default: the one beside each picture]")
@click.option("--overlay", metavar="FOLDER", help="Meshes: save each frame there with its nodes drawn on it.")
@click.option("--nodes", is_flag=True, help="Meshes: add every node's pixel and outputs to the JSON.")
@_device_option
@_mesh_options
@click.option("--json", "as_json", is_flag=True, help="Print a line of JSON for each sample.")
@click.option("--submission", metavar="FILE", help="Sketches: write a Kaggle submission there, in place of printing.")
def predict(
    model: str, inputs: tuple[str, ...], as_json: bool, submission: str | None, save: str | None, **options: Any
) -> None:
    """Classify files, or all the files under folders. A bad one is reported, and the rest go on.

    \b
    Example:
      foveal predict runs/signs photo.jpg --top 5
    """
    from foveal.runtime.predictor import PredictOptions

    predictor, failed = foveal.load(model, **_load_options(options)), False
    answers = predictor.answers(inputs, PredictOptions(**options))
    if save:
        if predictor.kind == "mesh":
            raise FovealError("--save is for pictures and sketches; for a mesh, use --overlay")
        extras.require("plots", "--save")
        from foveal.report.guess_picture import saving

        answers = saving(answers, Path(save))
    if submission:
        from foveal.runtime.submission import write_submission

        write_submission(answers, Path(submission))
        echo(submission)
        return
    for answer in answers:
        if isinstance(answer, FovealError):
            failed = True
            echo(f"Error: {answer}", err=True)
        elif as_json:
            echo_json(answer.record())
        else:
            echo(answer.text())
    if failed:
        raise SystemExit(1)


@main.command()
@click.argument("model")
@click.option("--out", metavar="FILE", required=True, help="The .onnx file; for a mesh, also a .yaml or a C .h.")
@_classes_option("Keep these classes only.")
@click.option("--input", type=click.Choice(["strokes"]), help="Sketches: take points, and draw them in the graph.")
@click.option("--int8", is_flag=True, help="Quantise the network: about a quarter of the size, and faster.")
@click.option("--data", metavar="DATA", help="For --int8: labelled samples.  [default: those of the run]")
@click.option("--budget", type=float, metavar="POINTS", help="For --int8: the most accuracy to lose.  [default: 0.5]")
@_mesh_options
def export(model: str, out: str, **options: Any) -> None:
    """Write a run's network as an ONNX file, checked against the trained weights.

    \b
    Example:
      foveal export runs/signs --out stop-or-yield.onnx --classes Stop,Yield
      foveal export runs/signs --out signs.onnx --int8
    """
    loading = _load_options(options)
    echo(str(foveal.export(model, out, show=lambda both: echo(int8_table(both)), **options, **loading)))


@main.command()
@click.argument("runs", metavar="RUN...", nargs=-1, required=True)
@click.option("--data", metavar="DATA", help="Score and time them all on this.  [default: each run's own scores]")
@click.option("--out", metavar="FILE", help="The plot: .png, .svg or .pdf.  [default: a new comparison.png]")
@click.option("--no-plot", is_flag=True, help="Only print.")
@click.option("--json", "as_json", is_flag=True, help="Print a line of JSON for each run.")
def compare(runs: tuple[str, ...], data: str | None, out: str | None, no_plot: bool, as_json: bool) -> None:
    """Tabulate and plot the accuracy, size, latency and training time of runs, or of any models.

    \b
    Example:
      foveal compare runs/signs runs/mine --out both.png
    """
    from foveal.report.comparison import table

    plot = None if no_plot else out or unused_path(Path(), "comparison", ".png")
    rows = foveal.compare(runs, plot, data=data)
    if as_json:
        for row in rows:
            echo_json(row)
    else:
        echo(table(rows))
    if plot:
        echo(f"plot: {plot}", err=as_json)


@main.command()
@click.argument("data")
@click.option("--out", metavar="FILE", help="The page to write.  [default: DATA's name, with -inspect.html]")
@_classes_option("Look at these classes only.")
@click.option("--per-class", type=click.IntRange(1), metavar="N", help="Look at the first N samples of each class.")
@click.option("--kind", type=click.Choice(["picture", "sketch"]), help="What pictures show.  [default: by their look]")
@click.option("--config", metavar="FILE", help="Settings in YAML, as for train.")
@click.option("--json", "as_json", is_flag=True, help="Print one JSON object.")
def inspect(data: str, out: str | None, as_json: bool, **options: Any) -> None:
    """Say what DATA holds and what is wrong with it, and write a page that shows it as training will see it.

    \b
    Example:
      foveal inspect gtsrb --out gtsrb.html
    """
    out = out or f"{Path(os.path.abspath(data)).stem}-inspect.html"
    summary = foveal.inspect(data, out, **options)
    if as_json:
        echo_json(summary | {"page": out})
    else:
        echo(f"{survey_text(summary)}\npage: {out}")


@main.command()
@click.argument("model")
@click.option(
    "--port", type=click.IntRange(0, 65535), default=8000, metavar="N", help="0 is any free one.  [default: 8000]"
)
@click.option("--host", default="127.0.0.1", metavar="ADDRESS", help="Where to listen.  [default: this machine only]")
@click.option("--allow-origin", "origins", multiple=True, metavar="URL", help="Let that site's pages call the API.")
@click.option("--allow-host", "hosts", multiple=True, metavar="NAME", help="Answer under this host name too.")
@click.option(
    "--max-megabytes", type=click.IntRange(1), default=16, metavar="N", help="The largest request.  [default: 16]"
)
@click.option("--no-browser", is_flag=True, help="Do not open the page.")
@_device_option
@_mesh_options
def serve(model: str, host: str, port: int, hosts: tuple[str, ...], no_browser: bool, **options: Any) -> None:
    """Try MODEL on a page where you draw or drop a picture, and answer a JSON API, until interrupted.

    \b
    Example:
      foveal serve runs/signs --port 8080
    """
    extras.require("serve", "serving")
    from foveal.serve import app

    def announce(url: str) -> None:
        echo(url)
        if sys.stdout.isatty() and not no_browser:
            click.launch(url)

    if not host:  # as from an unset shell variable, which would mean every interface
        raise FovealError("--host is empty")
    predictor, name = foveal.load(model, **_load_options(options)), Path(os.path.abspath(model)).name
    app.run(app.make_app(predictor, name, hosts=[host, *hosts], **options), host, port, announce)


@main.command()
@click.option("--json", "as_json", is_flag=True, help="Print one JSON list.")
def models(as_json: bool) -> None:
    """List what --model can name, with each one's input and its parameters for ten classes.

    \b
    Example:
      foveal models
    """
    if as_json:
        echo_json(foveal.models())
    else:
        echo(model_table(foveal.models()))


@main.command()
@click.argument("name", type=click.Choice(["gtsrb", "quickdraw", "tuberlin"]))
@click.option("--out", metavar="FOLDER", help="A new folder for it.  [default: its name]")
@click.option("--words", metavar="A,B", callback=_split_names, help="quickdraw: these words only.  [default: all 345]")
@click.option("--per-word", type=click.IntRange(1), metavar="N", help="quickdraw: the first N drawings of each word.")
@click.option("--mirror", metavar="URL", envvar="FOVEAL_MIRROR", help="Get the same files from this folder instead.")
def download(name: str, **options: Any) -> None:
    """Get a public data set from its makers, ready for foveal train.

    \b
    Example:
      foveal download quickdraw --words cat,house,tree --per-word 2000
    """
    echo(str(foveal.download(name, **options)))
