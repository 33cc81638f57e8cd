"""``tripfit evaluate``."""

from typing import TYPE_CHECKING, Annotated, Literal

from tripfit.cli.options import (
    CHALLENGE,
    READING,
    THREADS,
    TRAINING,
    Bookings,
    Catalog,
    Json,
    Report,
    SearchLogs,
    Settings,
    option,
    takes,
)

if TYPE_CHECKING:
    from tripfit.evaluation import Evaluation

SPLIT, RIVALS, PAPER = "Test rows", "What to compare", "The paper's protocol"
Test = Annotated[
    list[str] | None,
    option("Test on these rows, not from a cut-off. May be repeated.", metavar="FILE", panel=SPLIT),
]
Truth = Annotated[
    str | None, option("The answers to trivago's masked clickouts.", metavar="FILE", panel=SPLIT)
]
Cutoff = Annotated[str | None, option("Test from this moment on.", metavar="DATE", panel=SPLIT)]
TestShare = Annotated[
    float | None, option("The share of rows to test on. Default: 0.2.", metavar="X", panel=SPLIT)
]
IncludeBooked = Annotated[
    bool | None, option("Count repeat bookings too.", "--include-booked", panel=SPLIT)
]
Models = Annotated[
    list[str] | None,
    option(
        "auto (the default), svd, pmf, cpmf or gcpmf. May be repeated.",
        "--model",
        metavar="NAME",
        panel=RIVALS,
    ),
]
Against = Annotated[
    list[str] | None,
    option(
        "Your own results: user_id or list_id, item_id, and rank or score. May be repeated.",
        metavar="[NAME=]FILE",
        panel=RIVALS,
    ),
]
Submission = Annotated[
    str | None, option("A challenge submission to score.", metavar="FILE", panel=RIVALS)
]
Length = Annotated[
    int | None, option("Where lists are cut. Default: 10.", "-k", metavar="N", panel=RIVALS)
]
Protocol = Annotated[Literal["time", "paper"] | None, option("Default: time.")]
Core = Annotated[
    int | None, option("Fewest pairs for a user or item. Default: 4.", metavar="N", panel=PAPER)
]
Repeats = Annotated[int | None, option("Seeds to run. Default: 5.", metavar="N", panel=PAPER)]


@takes(READING, CHALLENGE, TRAINING, THREADS)
def evaluate(
    settings: Settings,
    bookings: Bookings = None,
    catalog: Catalog = None,
    searches: SearchLogs = None,
    protocol: Protocol = None,
    report: Report = None,
    json: Json = None,
    test: Test = None,
    truth: Truth = None,
    cutoff: Cutoff = None,
    test_share: TestShare = None,
    include_booked: IncludeBooked = None,
    models: Models = None,
    against: Against = None,
    submission: Submission = None,
    k: Length = None,
    core: Core = None,
    repeats: Repeats = None,
) -> None:
    """Find out whether tripfit beats what you have, for whom, and how sure that is.

    Example: tripfit evaluate --bookings bookings.csv --against ours.csv --report report.html
    """
    from tripfit.evaluation import evaluate
    from tripfit.progress import notices

    evaluation = evaluate(
        bookings,
        catalog,
        searches,
        test=test,
        truth=truth,
        against=against,
        submission=submission,
        models=models or None,
        protocol=protocol,
        k=k,
        cutoff=cutoff,
        test_share=test_share,
        include_booked=include_booked,
        core=core,
        repeats=repeats,
        **settings,
    )
    show(evaluation)
    if json:
        evaluation.to_json(json)
        notices.info("Wrote %s", json)
    if report:
        from tripfit.report import write_report

        write_report(evaluation, report)
        notices.info("Wrote %s", report)


def show(evaluation: Evaluation, tables: bool = True) -> None:
    """Print the verdict and, unless told not to, the tables."""
    from tripfit.cli.frames import plain
    from tripfit.cli.terminal import heading, out, paragraph
    from tripfit.evaluation.outcome import SIMULATED

    if evaluation.simulated:
        out.print(SIMULATED, style="yellow")
    for finding in evaluation.verdict:
        colour = {"good": "green", "bad": "red", "neutral": ""}[finding.tone]
        paragraph(finding.headline, f"bold {colour}")
        if finding.detail:
            paragraph(finding.detail, indent="  ")
    if not tables:
        return
    for table in evaluation.tables():
        text = table.text(out.width) if out.is_terminal else table.text()
        title, _, body = plain(text).partition("\n")
        heading(title)
        out.print(body, soft_wrap=True)
    if method := evaluation.method:
        heading("Method")
        for sentence in method:
            paragraph(sentence)
