"""The functions that plan.yaml calls. Arguments and results keep their JSON types."""

from pathlib import Path

SALES = {"north": [120, 80], "south": [45, 30, 25], "west": []}


def shops() -> list[str]:
    return list(SALES)


def total(shop: str) -> int:
    return sum(SALES[shop])


def report(totals: list[int]) -> int:
    Path("report.txt").write_text(f"{len(totals)} shops sold {sum(totals)}\n")
    return sum(totals)
