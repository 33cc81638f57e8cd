"""The tour paper's protocol on three public data sets and a simulated one, as Markdown.

python -m benchmarks.paper DATA > docs/paper-results.md
"""

import argparse
import textwrap
from collections.abc import Iterator
from pathlib import Path

from benchmarks.harness import print_table
from tripfit.evaluation import Evaluation, evaluate, paper_summary
from tripfit.evaluation.layout import Table
from tripfit.evaluation.paper import JUDGED_BY, ORDER
from tripfit.evaluation.paper_results import PaperStudy
from tripfit.evaluation.paper_summary import MEASURES, NAMES
from tripfit.evaluation.verdict import listed
from tripfit.simulation.shapes import paper_bookings

#: Each public set's core, and what it is.
PUBLIC = {
    "hotels": (
        3,
        "Hotel reviews taken as stays, with ratings from 1 to 5. It has no 4-core. "
        "Credit: TripAdvisor's reviewers; Wang, Lu and Zhai, KDD 2010.",
    ),
    "steam": (
        4,
        "Game purchases, with median play time as days. "
        "Credit: Tamber; Pathak, Gupta and McAuley, SIGIR 2017.",
    ),
    "retail": (
        4,
        "A gift shop's invoice lines. Only one pair has the highest count. "
        "Credit: Chen, Sain and Guo 2012, UCI Online Retail.",
    ),
}
SIMULATED = (
    "Simulated tours in the shape of the paper's log, with prices and days. Simulated travellers "
    "have budgets by construction, so this is no evidence that real ones do."
)
INTRODUCTION = """\
# The tour paper's results, repeated

Ge, Liu, Xiong, Tuzhilin and Chen (*Cost-aware Travel Tour Recommendation*, KDD 2011) found that
GcPMF beats cPMF, and that cPMF beats PMF and SVD, both in RMSE and in rank distribution. Their log
is private, so this page runs [their protocol](evaluation.md#the-paper-protocol) on other data. None
of the public sets is a tour log: a disagreement here does not show that their result was wrong.

This page is the output of the command below, where `DATA` holds a folder for each public set with
`bookings.csv.gz` and `catalog.csv.gz`. For one set's figures, and its training times, run
`tripfit evaluate --protocol paper --report paper.html`.

```sh
python -m benchmarks.paper DATA > docs/paper-results.md
```

Intervals are 95% over five seeds, each with its own split of the same data. The learning rate and
the number of epochs are [tripfit's defaults](paper-models.md), since the paper gives none; others
could change the order. The paper has no baseline: ours predicts the mean rating, and ranks by
popularity. Mean rank is the share of 200 random items that come ahead of a top-rated test item, so
lower is better and 50% is chance.
"""


def main() -> None:
    parser = argparse.ArgumentParser()
    parser.add_argument("data", type=Path, help="the folder of public data sets")
    runs = {name: (about, *both) for name, about, *both in evaluations(parser.parse_args().data)}
    print(INTRODUCTION)
    print("## Where the paper's order holds\n")
    paragraph(conclusion({name: printed.paper for name, (_, printed, _) in runs.items()}))
    paragraph(
        "A step *holds* where the first model's lead, paired by seed, has an interval above zero, "
        "and is *reversed* where that is below zero. Two words are for 10 and for 30 factors."
    )
    overview({name: printed.paper for name, (_, printed, _) in runs.items()}, JUDGED_BY)
    paragraph(
        "With the logistic loss and sampled unbooked items, which is how tripfit trains these "
        "models by default and is not in the paper:"
    )
    overview({name: logistic.paper for name, (_, _, logistic) in runs.items()}, ["mean_rank"])
    for name, run in runs.items():
        section(name, *run)


def evaluations(data: Path) -> Iterator[tuple[str, str, Evaluation, Evaluation]]:
    """Each set as the paper prints the protocol, and then with the logistic loss."""
    simulated = paper_bookings()
    sets = {
        name: (data / name / "bookings.csv.gz", data / name / "catalog.csv.gz", core, about)
        for name, (core, about) in PUBLIC.items()
    }
    sets["simulated"] = (simulated.bookings, simulated.catalog, 4, SIMULATED)
    for name, (*tables, core, about) in sets.items():
        logistic = printed = evaluate(*tables, protocol="paper", core=core)
        if printed.paper.loss != "logistic":
            logistic = evaluate(*tables, protocol="paper", core=core, loss="logistic")
        yield name, about, printed, logistic


def conclusion(studies: dict[str, PaperStudy]) -> str:
    signs: dict[str, set[int]] = {}
    for name, study in studies.items():
        for claim in study.claims:
            signs.setdefault(f"{name} by {MEASURES[claim.metric]}", set()).add(claim.lead.sign)
    kinds = {
        "The whole order holds": [case for case, own in signs.items() if own == {1}],
        "Some step is clearly reversed": [case for case, own in signs.items() if -1 in own],
        "Some step is unclear, and none reversed,": [
            c for c, own in signs.items() if min(own) == 0
        ],
    }
    return " ".join(f"**{kind}** on {listed(cases) or 'no set'}." for kind, cases in kinds.items())


def overview(studies: dict[str, PaperStudy], metrics: list[str]) -> None:
    def outcome(signs: list[int], words: dict[int, str]) -> str:
        return ", ".join(dict.fromkeys(words[sign] for sign in signs)) or "no RMSE"

    rows = []
    for metric in metrics:
        for step in ORDER:
            signs = (
                [
                    c.lead.sign
                    for c in study.claims
                    if (c.better, c.worse, c.metric) == (*step, metric)
                ]
                for study in studies.values()
            )
            label = f"{NAMES[step[0]]} ahead of {NAMES[step[1]]}, by {MEASURES[metric]}"
            words = {1: "holds", 0: "unclear", -1: "reversed"}
            rows.append([label, *(outcome(own, words) for own in signs)])
        signs = (
            [r.leads[metric].sign for r in study.runs if r.model == "gcpmf" and metric in r.leads]
            for study in studies.values()
        )
        words = {1: "better", 0: "unclear", -1: "worse"}
        label = f"GcPMF against the baseline, by {MEASURES[metric]}"
        rows.append([label, *(outcome(own, words) for own in signs)])
    print_table(["", *studies], rows)
    print()


def section(name: str, about: str, printed: Evaluation, logistic: Evaluation) -> None:
    facts = printed.paper.statistics
    top = "all" if facts.top_pairs == facts.test_pairs else f"about {facts.top_pairs:,}"
    print(f"## {name.capitalize()}\n")
    paragraph(
        f"{about} The core has {facts.users:,} users, {facts.items:,} items and {facts.pairs:,} "
        f"pairs. Each seed tests on {facts.test_pairs:,}, {top} of them top."
    )
    paragraph("Departures: " + " ".join(printed.method))
    paragraph("**" + " ".join(finding.headline for finding in printed.verdict) + "**")
    table(paper_summary.result_table(printed.paper))
    table(paper_summary.claim_table(printed.paper))
    if logistic is not printed:
        paragraph("With the logistic loss: " + " ".join(f.headline for f in logistic.verdict))
        table(paper_summary.result_table(logistic.paper))


def table(figures: Table) -> None:
    header, *rows = figures.grid()
    print_table(header, rows)
    print()


def paragraph(text: str) -> None:
    print(textwrap.fill(text, 100, break_on_hyphens=False) + "\n")


if __name__ == "__main__":
    main()
