"""The results of races, and Markdown tables of them."""

import inspect
import math

import msgspec

FLOOR = 2  # every ratio's least goal
NAMES = {"avx512": "AVX-512", "avx2": "AVX2", "baseline": "SSE2", "neon": "NEON"}


class Race(msgspec.Struct):
    """One piece of work, with each contender's best time for an item."""

    file: str
    method: str
    work: str
    size: str
    target: float
    seconds: dict[str, float] = {}

    @property
    def key(self):
        return self.work, self.size

    @property
    def peers(self):
        return {name: seconds for name, seconds in self.seconds.items() if name not in ("foveal", "memory")}

    @property
    def peer(self):
        return min(self.peers, key=self.peers.get)

    @property
    def ratio(self):
        return self.seconds[self.peer] / self.seconds["foveal"]

    @property
    def bound_by_memory(self):
        return self.seconds[self.peer] < FLOOR * self.seconds.get("memory", 0)


def figure(value):
    return f"{value:,.0f}" if value >= 10 else f"{value:.1f}" if value >= 1 else f"{value:.2g}"


def microseconds(race, contender="foveal"):
    return figure(race.seconds[contender] * 1e6)


def ratio(race):
    if race is None:
        return "–"
    tenths = math.floor(race.ratio * 10) / 10  # so that a goal which is just missed does not look met
    text = f"{math.floor(tenths)}×" if tenths >= 10 else f"{tenths:.1f}×"
    return text if race.ratio >= FLOOR else f"{text}†" if race.bound_by_memory else f"**{text}**"


def table(header, rows):
    return "\n".join(f"| {' | '.join(row)} |" for row in [header, ["---"] * len(header), *rows])


def by_work(races, runs):
    rows = [
        [
            race.work,
            microseconds(race),
            f"{microseconds(race, race.peer)} ({race.peer})",
            *(ratio(run.get(race.key)) for run in runs.values()),
            f"{race.target:g}×" + (", missed" if race.ratio < race.target else ""),
        ]
        for race in races
    ]
    return table(["work", "foveal, µs", "fastest peer, µs", *runs, "goal"], rows)


def by_size(races, runs):
    def cell(race):
        if race is None:
            return ""
        missed = f" (goal {race.target:g}×)" if FLOOR <= race.ratio < race.target else ""
        return f"{microseconds(race)} µs<br>{' / '.join(ratio(run.get(race.key)) for run in runs.values())}{missed}"

    sizes, works, rows = list(dict.fromkeys(race.size for race in races)), {}, []
    for race in races:
        works.setdefault(race.work, {})[race.size] = race
    for work, row in works.items():
        peers = sorted({race.peer for race in row.values()})
        rows.append([work, *(cell(row.get(size)) for size in sizes), ", ".join(peers)])
    return table([f"work; {' / '.join(runs)}", *sizes, "fastest peer"], rows)


def tables(races_by_set):
    """A section for each file, under its docstring. Times and goals are those of the first instruction set."""
    runs = {NAMES[name]: {race.key: race for race in races} for name, races in races_by_set.items()}
    files, parts = {}, []
    for race in next(iter(races_by_set.values())):
        files.setdefault(race.file, []).append(race)
    for file, races in files.items():
        parts += [f"### {file.removeprefix('bench_').capitalize()}", inspect.cleandoc(races[0].method)]
        for layout, sized in ((by_size, True), (by_work, False)):
            if chosen := [race for race in races if bool(race.size) == sized]:
                parts.append(layout(chosen, runs))
    return "\n\n".join(parts)
