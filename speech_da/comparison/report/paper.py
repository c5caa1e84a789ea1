"""The figures of the DAuto paper's tables 1 to 3, for comparisons that ran on its data."""

from collections.abc import Mapping
from itertools import product

from speech_da.comparison.report.scores import metrics_of
from speech_da.report.page import Results

# Each domain's training rows and held-out rows in the paper.
_SIZES = {
    **dict.fromkeys("3789", (1000, 1500)),
    "mnist": (60_000, 10_000),
    "usps": (7291, 2007),
    "svhn": (73_257, 26_032),
    "books": (2000, 4465),
    "dvd": (2000, 3586),
    "electronics": (2000, 5681),
    "kitchen": (2000, 5945),
}
# For each table, its domains and each method's accuracies: sources in turn, and each source's targets in turn.
_TABLES = {
    ("9", "7", "8", "3"): {
        "no-adapt": ".967 .883 .595 .532  .777 .977 .519 .523  .535 .591 .965 .697  .535 .738 .612 .973",
        "dann": ".967 .911 .599 .539  .807 .979 .524 .514  .547 .650 .963 .656  .643 .795 .671 .976",
        "dauto": ".965 .917 .655 .686  .837 .979 .540 .553  .640 .705 .957 .698  .734 .806 .737 .973",
    },
    ("svhn", "mnist", "usps"): {
        "no-adapt": ".8553 .5459 .5277  .2054 .9883 .6442  .1628 .3396 .9507",
        "dann": ".8596 .5690 .5426  .2241 .9880 .6500  .1585 .3562 .9517",
        "dauto": ".8626 .5864 .5655  .2086 .9869 .6428  .1717 .3762 .9537",
    },
    ("books", "dvd", "electronics", "kitchen"): {
        "no-adapt": ".823 .770 .728 .762  .768 .830 .753 .776  .693 .696 .850 .845  .687 .711 .838 .869",
        "msda": ".812 .785 .734 .770  .769 .820 .768 .793  .726 .741 .857 .858  .715 .738 .825 .867",
        "ladder": ".817 .764 .735 .775  .757 .832 .784 .802  .683 .715 .854 .848  .694 .731 .843 .874",
        "dann": ".828 .773 .734 .769  .765 .834 .776 .789  .693 .694 .847 .843  .710 .727 .838 .873",
        "dauto": ".834 .776 .749 .782  .776 .834 .784 .795  .707 .724 .864 .863  .723 .748 .849 .882",
    },
}


def published(results: Results) -> dict[tuple[tuple[str, str], str], float]:
    """Accuracies by pair and method, between the domains that have the paper's names and sizes."""
    if results["recipe"]["data"]["score_split"] != "test" or "accuracy" not in metrics_of(results):
        return {}
    same = {name for name, rows in results["labelled_rows"].items() if _SIZES.get(name) == _sizes(rows)}
    return {
        (pair, method): float(value)
        for domains, methods in _TABLES.items()
        for method, values in methods.items()
        for pair, value in zip(product(domains, domains), values.split(), strict=True)
        if same.issuperset(pair)
    }


def caveats(results: Results) -> list[str]:
    """For each of the paper's domains that is here only in part."""
    sizes = {name: sum(_sizes(rows)) for name, rows in results["labelled_rows"].items()}
    return [
        f"{name} here is only {rows:,} of the {sum(_SIZES[name]):,} rows that the paper has, so its figures cannot be "
        "set beside the paper's."
        for name, rows in sizes.items()
        if name in ("mnist", "usps", "svhn") and rows < sum(_SIZES[name])
    ]


def _sizes(rows: Mapping[str, int]) -> tuple[int, int]:
    return rows["train"], rows["dev"] + rows["test"]
