"""The README's plot of every race's ratio."""

from matplotlib import rc_context
from matplotlib.figure import Figure
from speed_tables import FLOOR, NAMES

# The plot's rows. Each shows every race whose work starts so.
FEATURES = {
    "rasterise": "rasterising drawings",
    "read": "reading drawings",
    "simplify": "simplifying drawings",
    "fused batch": "augmented batch of pictures",
    "local contrast": "local contrast",
    "blur": "blur",
    "warp": "warp",
    "resize": "resize",
    ("luma", "standardize", "jitter"): "luma, standardize, jitter",
    ("focal", "seeker"): "focal and seeker losses",
    "a step": "training step, pictures and sketches",
    "frame": "Visual Mesh frame",
    "training step": "Visual Mesh training step",
    ("a sign", "a drawing"): "one answer, int8",
    "SIFT": "SIFT descriptors",
}


def plot(runs):
    figure = Figure((7.5, 1.3 + 0.32 * len(FEATURES)), layout="constrained")
    axes = figure.subplots()
    for i, ((name, races), colour) in enumerate(zip(runs.items(), ("#1f6fb2", "#e08a1e"), strict=False)):
        offset = 0.34 * (i - (len(runs) - 1) / 2)
        dots = [(r.ratio, y + offset) for y, start in enumerate(FEATURES) for r in races if r.work.startswith(start)]
        axes.scatter(
            *zip(*dots, strict=True), s=22, color=colour, alpha=0.65, linewidths=0, label=NAMES[name], zorder=3
        )
    for y in range(0, len(FEATURES), 2):
        axes.axhspan(y - 0.5, y + 0.5, color="#f2f2f2", linewidth=0, zorder=0)
    axes.axvline(1, color="#444444", linewidth=1)
    axes.axvline(FLOOR, color="#444444", linewidth=0.8, linestyle=":")
    axes.set(xscale="log", ylim=(len(FEATURES) - 0.5, -0.5))
    limits, ticks = axes.get_xlim(), [0.25, 0.5, 1, 2, 4, 8, 16, 32, 64]
    axes.set_xticks(ticks, [f"{tick:g}×" for tick in ticks])
    axes.set(xlim=limits, xlabel="times as fast as the fastest peer; a dot for each size and format")
    axes.set_yticks(range(len(FEATURES)), FEATURES.values())
    axes.minorticks_off()
    axes.tick_params(axis="y", length=0)
    axes.spines[["top", "right", "left"]].set_visible(False)
    figure.legend(loc="outside upper right", ncols=len(runs), frameon=False)
    return figure


def save_plot(runs, path):
    """The same times give the same bytes."""
    with rc_context({"svg.hashsalt": "foveal"}):
        plot(runs).savefig(path, metadata={"Date": None})
