"""The figures on the calibration screens: deltas, intervals, earlier readings and error rates."""

from retcal_assets.calibration.readout import Readout, start_screens
from retcal_assets.errors import RetcalError
from retcal_assets.names import counted, listing
from retcal_assets.report import charts, plots
from retcal_assets.report.blocks import (
    MOST_ROWS,
    Figure,
    Listing,
    Value,
    drawn,
    interval,
    number,
    points,
    signed,
    table_of,
)
from retcal_assets.report.evidence import Compared, Evidence
from retcal_assets.report.figures import percent
from retcal_assets.report.plots import Span
from retcal_assets.stats.noise import noise_from_pairs
from retcal_assets.stats.planning import plan
from retcal_assets.store.schema import Row

_MOST_SPANS = 25


def delta_figures(evidence: Evidence) -> list[Figure]:
    readout, figures = evidence.readout, []
    if readout and readout.pairs:
        figures += [_deltas(readout), _pooled(readout, [one for one in evidence.compared if one.in_readout])]
    others = [one for one in evidence.compared if not one.in_readout]
    if others:
        text = "These screens differ in suite or size from those above, so each kind is compared on its own."
        figures.append(Figure("Other suites", text, _comparisons(others)))
    if readout and readout.flags:
        figures.append(_readings(readout))
    return figures


def rate_figures(evidence: Evidence) -> list[Figure]:
    """At the calibration's noise. A check states the rates of its own rule."""
    catalog, readout = evidence.catalog, evidence.readout
    noise = noise_from_pairs(list(readout.pairs.values())) if readout else None
    if not readout or not noise:
        return []
    start, band = start_screens(readout.calibration), readout.band

    title = "How often each protocol fails an arm"
    try:
        planned = plan(
            noise, band, start_screens=start, screens_per_look=catalog.config.gate.screens_per_look
        )
    except RetcalError as error:
        return [Figure(title, str(error), Listing([], []))]
    undecided = max(point.undecided for point in planned.curves["calibrated"])
    rows = []
    for protocol, curve in planned.curves.items():
        for point in curve:
            chances = [percent(point.fail), percent(point.undecided)]
            rows.append([protocol, f"{point.loss:.4g}", *chances, f"{point.screens:.1f}"])
    note = ""
    if undecided >= 0.01:
        note = f"Not failing is not passing: calibrated is undecided up to {undecided:.0%} of the time."
    return [
        Figure(
            title,
            f"At this study's noise and a band of {planned.band:.4g}, an arm that lost nothing fails "
            f"{percent(planned.curves['single_screen'][0].fail)} of the time on a single screen, and "
            f"{percent(planned.curves['calibrated'][0].fail)} under the calibrated protocol. "
            f"Each point is from {planned.method}. "
            "These rates are for the calibration's protocols: each check states its own.",
            Listing(["Protocol", "True loss", "Fails", "Undecided", "Screens used"], rows),
            drawn(plots.fail_curves, planned),
            note,
        )
    ]


def _deltas(readout: Readout) -> Figure:
    rows = []
    for arm, screens in readout.pairs.items():
        for pair in screens:
            scores = [points(pair.arm_correct), points(pair.control_correct), points(pair.delta, "+")]
            rows.append([arm, pair.screen, *scores])
    order = {screen: -index for index, screen in enumerate(readout.screens)}
    if len(rows) > MOST_ROWS:
        rows.sort(key=lambda row: order[row[1]])
    return Figure(
        "Each arm on each screen",
        f"A delta is an arm's total score minus that of {readout.parent} on the same screen. An arm's "
        "weights are the same in all of its bars, so their spread is noise. A bar past the dashed line "
        "would fail a gate that used that screen alone.",
        table_of(["Arm", "Screen", "Correct", "Parent correct", "Delta"], rows, "the last screens:"),
        drawn(charts.delta_bars, readout),
        charts.left_out(readout),
    )


def _finding(one: Compared) -> str:
    if one.figures.within_noise is None:
        return "no interval"
    if one.figures.within_noise:
        return "within noise"
    return "real loss" if one.lost else "real gain"


def _pooled(readout: Readout, compared: list[Compared]) -> Figure:
    band = float(readout.band)
    items = [
        Span(one.arm, one.figures.pooled_delta, one.figures.low, one.figures.high, _finding(one), band)
        for one in compared[:_MOST_SPANS]
    ]
    methods = sorted({one.figures.interval_method for one in compared if one.figures.interval_method})
    note = ""
    if len(items) < len(compared):
        note = f"The chart shows the {len(items)} lowest of {len(compared):,} arms."
    return Figure(
        "Pooled over screens",
        "Each arm's mean delta with its 95% interval. A loss counts as real when the whole interval lies "
        "below zero; intervals are not adjusted for the number of arms. The orange line is the band."
        + (f" Method: {listing(methods).replace('_', ' ')}." if methods else ""),
        _comparisons(compared),
        drawn(plots.spans, items, f"Mean delta, of {readout.size:,} tasks"),
        note,
    )


def _comparisons(compared: list[Compared]) -> Listing:
    def row(one: Compared) -> list[Value]:
        result = one.figures
        return [
            one.arm,
            _finding(one),
            signed(result.pooled_delta),
            interval(result.low, result.high),
            f"{result.screen_size:,}",
            number(result.lost, ","),
            number(result.gained, ","),
            number(result.p_value, ".3g"),
            signed(result.lenient_delta),
            listing(result.screens, 4),
        ]

    header = ["Arm", "Finding", "Mean delta", "95% interval", "Screen size", "Lost", "Gained", "Paired p"]
    return table_of([*header, "Graded leniently", "Screens"], map(row, compared), "the first")


def _readings(readout: Readout) -> Figure:
    flags = sorted(readout.flags, key=lambda flag: flag["inside"] is not False)
    judged = [flag for flag in flags if flag["inside"] is not None]
    shown = judged[:MOST_ROWS]
    arms = dict(list({flag["arm"]: flag for flag in shown}.items())[:_MOST_SPANS])
    shown = [flag for flag in shown if flag["arm"] in arms]
    items = [Span(arm, None, flag["low"], flag["high"], "mean ± 2 SD") for arm, flag in arms.items()]
    items += [Span(flag["arm"], flag["delta"], None, None, f"reading {_place(flag)}") for flag in shown]
    rows = [
        [
            flag["arm"],
            flag["screen"],
            f"{flag['delta']:+g}",
            interval(flag["low"], flag["high"]),
            _place(flag),
        ]
        for flag in flags
    ]
    inside = sum(flag["inside"] for flag in judged)
    return Figure(
        "Earlier readings",
        f"Noise explains {inside:,} of {counted(len(judged), 'earlier reading')}, each taken on one screen. "
        "It explains a reading that lies within 2 SDs of its arm's mean delta."
        if judged
        else "None of the earlier readings can be checked yet.",
        table_of(["Arm", "Screen", "Reading", "Mean ± 2 SD", "Lies"], rows, "those outside first:"),
        drawn(plots.spans, items, f"Delta, of {readout.size:,} tasks") if items else {},
        f"The chart shows {len(shown):,} of {len(flags):,} readings." if 0 < len(shown) < len(flags) else "",
    )


def _place(flag: Row) -> str:
    if flag["inside"] is None:
        return f"unknown: {flag['reason']}"
    return "inside" if flag["inside"] else "outside"
