"""Annotates datasets, except those that curators hold. Run it again to resume after a crash."""

import argparse
from datetime import date
from pathlib import Path

import holdfast


def annotate_dataset(dataset: int) -> None:
    print(f"annotated {dataset}", flush=True)


def run_batch(datasets: list[int], run_id: str, on_behalf_of: str | None) -> None:
    # holdfast does not record which datasets are complete. Use your own database for this.
    progress_path = Path(f"{run_id}.progress")
    progress_path.touch()
    completed_ids = set(map(int, progress_path.read_text().split()))

    with (
        holdfast.Client() as client,
        client.batch(
            [dataset for dataset in datasets if dataset not in completed_ids],
            run_id=run_id,
            release_completed=True,
            on_behalf_of=on_behalf_of,
            agent_name="annotator",
        ) as batch,
        progress_path.open("a") as progress_file,
    ):
        for dataset in batch:
            annotate_dataset(dataset)
            print(dataset, file=progress_file, flush=True)
    progress_path.unlink()

    for dataset, lock in batch.refused.items():
        print(f"skipped {dataset}: held by {lock.locked_by}")
    for dataset, lock in batch.joined.items():
        print(f"skipped {dataset}: joined by {lock.locked_by}")
    for dataset in batch.lost:
        print(f"lost {dataset}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("datasets", nargs="+", type=int, help="the dataset ids")
    parser.add_argument(
        "--run-id",
        default=f"annotator-{date.today()}",
        help="the run to start or resume (default: %(default)s)",
    )
    parser.add_argument("--on-behalf-of", help="the curator for whom the batch runs")
    arguments = parser.parse_args()
    try:
        run_batch(arguments.datasets, arguments.run_id, arguments.on_behalf_of)
    except holdfast.HoldfastError as error:
        parser.exit(1, f"{error}\n")


if __name__ == "__main__":
    main()
