import csv
from pathlib import Path


def write(totals, month):
    path = Path("reports", f"{month}.csv")
    with path.open("w", newline="") as file:
        writer = csv.DictWriter(file, ["shop", "total"])
        writer.writeheader()
        writer.writerows(totals)
    return {"path": path.name}
