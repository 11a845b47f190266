"""Times a small stored run from the shell, beside a bare script that writes one row to as many Delta tables."""

import subprocess
import sys
import tempfile
from pathlib import Path

from scripts.benchmarks.timing import arguments, race, show

BARE = """
import sys
from sparkrec.engine.session import start_session

row = start_session({}).range(1)
for table in range(4):
    row.write.format("delta").save(f"{sys.argv[1]}/{table}")
"""
COUNTED = """
import sys
from pyspark import SparkContext
from sparkrec.cli.main import main

main(sys.argv[1:])
print(len(SparkContext.getOrCreate().statusTracker().getJobIdsForGroup()))
"""


def main() -> None:
    parser = arguments(__doc__)
    parser.add_argument("retail", type=Path, help="a folder with als.parquet, knn.parquet and truth.parquet")
    args = parser.parse_args()
    evaluate = ["evaluate", "--quiet", "--k", "5,10,50", "--truth", f"{args.retail}/truth.parquet"]
    evaluate += ["--metrics", "map,map_trec,ndcg,recall,precision,jaccard,hit_rate"]
    evaluate += ["--recs", *(f"{name}={args.retail}/{name}.parquet" for name in ("als", "knn")), "--output"]

    def run(script: str, *words: str) -> str:
        with tempfile.TemporaryDirectory() as folder:
            out = subprocess.check_output([sys.executable, "-c", script, *words, folder], text=True)
            return (
                f"{''.join(out.split()[-1:])} Spark jobs, {len(list(Path(folder).glob('*/_delta_log/*.json')))} commits"
            )

    seconds, counts = race({"bare": lambda: run(BARE), "sparkrec": lambda: run(COUNTED, *evaluate)}, args.rounds)
    show(f"A stored run: {counts['sparkrec']}", seconds, "bare")


if __name__ == "__main__":
    main()
